// Decides what each step computes, by the policies of JobQueue (who is first), Capacity (what fits in the cache) and
// StepBudget (what fits in a step). It keeps no clock, so it can be run in simulated time.
//
// Every stream, which is a sequence past its prompt, has a row in every step. The rest of the step goes to prompts in
// the order of their ranks, whether they have begun or still wait. Pages are taken as rows need them. When one is
// lacking, the last in rank gives up its own and waits again, so the first always finishes.
//
// The cost of a step grows only with the logarithm of the queue's length.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cache/state_store.h"
#include "executor/capacity.h"
#include "executor/job.h"
#include "executor/job_queue.h"
#include "executor/sequence.h"
#include "executor/step_budget.h"
#include "runtime/runner.h"

namespace bolide {

struct Policies {
  CapacityPolicy capacity = CapacityPolicy::fill;
  BudgetOptions budget;
  CostOptions cost;
};

// Whom the choices of a step in flight belong to, and what it holds.
struct Claims {
  StepStats stats;
  Work work;
  std::vector<int> slots;
  std::vector<int> logit_rows;  // The choices whose logits are read.
  std::vector<GuidedChoice> guided;
};

class Scheduler {
 public:
  // There are at least as many outputs as spans. Only jobs with controls need `records`, which their owner uploads.
  Scheduler(const StepLimits& limits, StoreOptions store, const Policies& policies, RecordStore* records = nullptr);

  bool is_idle() const { return by_id_.empty(); }
  // Whether every open job, if there is any, waits for its adapter.
  bool is_stalled() const { return std::ssize(by_id_) == held_.size(); }
  std::optional<double> next_deadline() const;
  // The most tokens that one sequence can have, or each of several beams after a prompt. Any thread may ask.
  std::int64_t longest_sequence(int beams = 1, int prompt_length = 0) const;
  EngineStats stats() const;
  // Of the last in the queue.
  std::optional<int> lowest_priority() const;
  // Gathers results and endings until its owner takes them.
  Report& report() { return report_; }

  // Tells the time, on the clock of the jobs' arrivals, and ends those that are past their deadlines.
  void set_time(double now);
  // The job fits in the cache and in a step's page tables.
  void add(Job job);
  // Queues the jobs whose adapters have arrived, and ends those whose adapters cannot.
  void notice_adapters();
  // A job, or a family.
  void cancel(RequestId id);
  // Refuses the last in the queue, unless it has begun.
  void shed(const Error& error);
  void end_all(FinishReason reason, const std::optional<Error>& error = {});
  void forget_prefixes() { store_.withdraw_all(); }

  // Returns false if there is nothing to compute; otherwise the step must be submitted before any other call. At most
  // one earlier step may be waiting for commit().
  bool schedule(StepPlan& plan, Claims& claims);
  // For the newest step, whose masks have been delivered. A sequence without one will run its row again, or fails.
  void take_back_unmasked(Claims& claims);
  // The caller has set `claims.stats.seconds`. Answers for a sequence that has ended or been preempted since the step
  // was scheduled are dropped.
  void commit(const Claims& claims, const StepOutcome& outcome);

 private:
  using Position = JobQueue::Position;

  // The step that is being put together.
  struct Draft {
    StepPlan& plan;
    Claims& claims;
    StepBudget budget;
    bool may_admit = true;
    bool is_surveyed = false;
    std::vector<Position> prompts;  // That are running, and will fill a page that others could share.
  };

  int spare_pages() const { return std::min(store_.available(), limits_.pages - table_entries_); }
  void grow(Sequence& sequence, int pages);
  Position last_running();

  void make_room_for_rows();
  void roll(int slot);
  void make_room_for_priority();
  void add_prompts(Draft& draft, std::vector<Position>& begun);
  bool add_chunk(Draft& draft, Sequence& sequence);
  void add_rows(Draft& draft, Sequence& sequence, int rows);
  bool awaits_prefix(const Draft& draft, Sequence& sequence);
  bool admit(Position sequence);
  void give_slot(Position sequence);

  const Sequence* elder_of(const Sequence& sequence) const;
  bool awaits_elder(const Sequence& sequence) const;
  void fork(Sequence& child, const Sequence& parent, int position);
  Position leader_of(Position sequence) const;
  std::vector<Sequence*> team_of(Sequence& leader) const;
  void add_followers(Sequence& leader);
  void take_offer(Position sequence, const Chosen& chosen, std::span<const float> logits);
  void deal_beams(Sequence& leader);
  void report_hypotheses(Sequence& leader, Ending ending);

  void release_if_settled(Position sequence);
  void drop_pages(Sequence& sequence);
  void vacate(Sequence& sequence);
  void requeue(Position sequence);
  void preempt(Position sequence);
  void end(Position sequence, FinishReason reason, std::optional<Error> error = {});
  void reject_logits(Position sequence);

  StepLimits limits_;
  Policies policies_;
  RecordStore* records_;
  StateStore store_;
  Capacity capacity_;
  CostModel cost_;
  BudgetMargin margin_;
  JobQueue waiting_;
  JobQueue held_;  // Those that await their adapters.
  std::list<Sequence> running_;
  std::unordered_map<RequestId, Position> by_id_;
  std::set<std::pair<double, RequestId>> deadlines_;
  std::set<std::pair<RequestId, RequestId>> families_;  // Each with each of its jobs.
  std::vector<std::optional<Position>> by_slot_;
  std::vector<int> free_slots_;
  int table_entries_ = 0;
  double now_ = 0;
  EngineStats totals_;
  Report report_;
};

}  // namespace bolide
