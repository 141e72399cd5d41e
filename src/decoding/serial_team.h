// The Team of one thread. A Team is the set of threads that work on one row of logits together: all of them make the
// same calls in the same order, and all of them get each result. Its threads may fall into several blocks, each with a
// bit mask and a shortlist of its own; `local` means within the block.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "decoding/cutoff.h"
#include "decoding/search.h"

namespace bolide {

class SerialTeam {
 public:
  explicit SerialTeam(int vocabulary) : vocabulary_(vocabulary) {}

  bool is_leader() const { return true; }
  int thread() const { return 0; }
  int threads() const { return 1; }
  int local_thread() const { return 0; }
  int local_threads() const { return 1; }
  // Each thread then sees what the others wrote before.
  void sync() {}
  void sync_locally() {}

  static constexpr int kLoadsAtOnce = 1;
  // Calls body(i) for each i below kLoadsAtOnce.
  template <class Body>
  static void unrolled(Body body) {
    body(0);
  }
  // Reads the logits of groups whose numbers are set.
  static void load(const float* logits, Group (&groups)[kLoadsAtOnce]) {
    std::memcpy(groups[0].logits, logits + groups[0].token(0), sizeof(Group::logits));
  }

  // Merges the threads' values. `merge` is associative and commutative, so no result depends on the team's shape.
  template <class Value, class Merge>
  Value reduce(Value value, Merge) {
    return value;
  }

  // Room for a bit for each token.
  std::uint32_t* hidden() {
    hidden_.resize(divide_up(vocabulary_, sampling::kMaskBits));
    return hidden_.data();
  }
  void hide(int token) { hidden_[token / sampling::kMaskBits] |= 1U << token % sampling::kMaskBits; }

  void clear_shortlist() { listed_ = 0; }
  void add_to_shortlist(int index) {
    if (listed_++ < sampling::kShortlist) shortlist_[listed_ - 1] = index;
  }
  // All that were added, even if they did not fit.
  int count_shortlist() const { return listed_; }
  const int* shortlist() const { return shortlist_; }

  void clear_bins() { std::ranges::fill(bins_, 0); }
  void add_to_bin(int bin, std::uint64_t amount) { bins_[bin] += amount; }

  // The first bin at which the running total reaches goal(total of all bins); the last bin if none does.
  template <class Goal>
  sampling::Crossing find_crossing(Goal goal) {
    std::uint64_t total = 0;
    for (const std::uint64_t amount : bins_) total += amount;
    sampling::Crossing crossing{.bin = 0, .remaining = goal(total)};
    walk_to_crossing(bins_, crossing);
    return crossing;
  }

 private:
  int vocabulary_;
  std::vector<std::uint32_t> hidden_;
  int listed_ = 0;
  int shortlist_[sampling::kShortlist];
  std::uint64_t bins_[sampling::kBins];
};

// In lanes that the compiler makes into vectors, and then once more over the run that held the best.
inline sampling::Leader find_likeliest(sampling::Row<SerialTeam>& row) {
  constexpr int kLanes = 8, kRun = 256;
  const float* const logits = row.plain_logits();
  if (!logits) return sampling::find_likeliest(row);
  float best = -INFINITY, sum = 0;
  int best_run = 0;
  for (int run = 0; run < row.vocabulary(); run += kRun) {
    const int end = std::min(run + kRun, row.vocabulary());
    float tops[kLanes], sums[kLanes] = {};
    std::ranges::fill(tops, best);
    const auto take = [&](int lane, float logit) {
      tops[lane] = higher(tops[lane], logit);
      sums[lane] += logit;
    };
    int token = run;
    for (; token + kLanes <= end; token += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) take(lane, logits[token + lane]);
    }
    for (; token < end; ++token) take(0, logits[token]);
    for (int lane = 0; lane < kLanes; ++lane) {
      sum += sums[lane];
      if (tops[lane] > best) best = tops[lane], best_run = run;
    }
  }
  if (sum != sum) return {INFINITY, 0, INFINITY};
  row.set_best(best, best);
  return {best, static_cast<std::int32_t>(std::find(logits + best_run, logits + row.vocabulary(), best) - logits),
          best};
}

}  // namespace bolide
