// Decides what each step computes: first come, first served.
//
// Running sequences stand in the order of their admission, and each is in every step. One is admitted only when those
// before it have all their prompt rows, so decoding rows come first and only the newest can be part-way through a
// prompt. A prompt gets all of its pages on admission. When a decoding row finds no page, the newest sequence gives
// up its own and goes back to the head of the queue, so the oldest always finishes.
//
// The cost of a step does not depend on the length of the queue.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "cache/page_pool.h"
#include "executor/job.h"
#include "executor/sequence.h"
#include "runtime/runner.h"

namespace bolide {

// Whom the choices of a step in flight belong to.
struct Claims {
  std::int64_t step = 0;
  std::vector<int> slots;
  std::vector<int> logit_rows;  // The choices whose logits are read.
};

class Scheduler {
 public:
  // There are at least as many outputs as spans.
  Scheduler(const StepLimits& limits, const PoolOptions& pool);

  bool is_idle() const { return by_id_.empty(); }
  EngineStats stats() const;
  // Gathers results and endings until its owner takes them.
  Report& report() { return report_; }

  // The job fits in the pool and in a step's page tables.
  void add(Job job);
  void cancel(RequestId id);
  void end_all(FinishReason reason, const std::optional<Error>& error = {});
  void forget_prefixes() { pool_.withdraw_all(); }

  // Returns false if there is nothing to compute; otherwise the step must be submitted before any other call. At most
  // one earlier step may be waiting for commit().
  bool schedule(StepPlan& plan, Claims& claims);
  // Answers for a sequence that has ended or been preempted since the step was scheduled are dropped.
  void commit(const Claims& claims, const StepOutcome& outcome);

 private:
  using Position = std::list<Sequence>::iterator;

  int pages_for(int tokens) const { return divide_up(tokens, pool_.options().page_size); }
  int spare_pages() const { return std::min(pool_.available(), limits_.pages - table_entries_); }
  int expected_growth(const Sequence& sequence) const;
  void grow(Sequence& sequence, int pages);

  void add_rows(Sequence& sequence, StepPlan& plan, Claims& claims);
  bool make_room_for_row(Position sequence);
  void admit(StepPlan& plan, Claims& claims);
  void vacate(Sequence& sequence);
  void requeue(Position sequence);
  void end(Position sequence, FinishReason reason, std::optional<Error> error = {});
  void reject_logits(Position sequence);

  StepLimits limits_;
  PagePool pool_;
  int headroom_;
  std::list<Sequence> waiting_, running_;
  std::unordered_map<RequestId, Position> by_id_;
  std::vector<std::optional<Position>> by_slot_;
  std::vector<int> free_slots_;
  int table_entries_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t preemptions_ = 0;
  Report report_;
};

}  // namespace bolide
