// The Team of one thread. A Team is the set of threads that work on one row of logits together: all of them make the
// same calls in the same order, and all of them get each result.
#pragma once

#include <algorithm>
#include <cstdint>

#include "decoding/cutoff.h"

namespace bolide {

class SerialTeam {
 public:
  bool is_leader() const { return true; }

  // Calls visit(token, logit) for this thread's share of the row.
  template <class Visit>
  void for_each(const float* logits, int count, Visit visit) {
    for (int token = 0; token < count; ++token) visit(token, logits[token]);
  }

  // Merges the threads' values. `merge` is associative and commutative, so no result depends on the team's shape.
  template <class Value, class Merge>
  Value reduce(Value value, Merge) {
    return value;
  }

  void clear_bins() { std::ranges::fill(bins_, 0); }
  void add_to_bin(int bin, std::uint64_t amount) { bins_[bin] += amount; }

  // The first bin at which the running total reaches goal(total of all bins); the last bin if none does.
  template <class Goal>
  Crossing find_crossing(Goal goal) {
    std::uint64_t total = 0;
    for (const std::uint64_t amount : bins_) total += amount;
    Crossing crossing{.bin = 0, .remaining = goal(total)};
    walk_to_crossing(bins_, crossing);
    return crossing;
  }

 private:
  std::uint64_t bins_[kBins];
};

}  // namespace bolide
