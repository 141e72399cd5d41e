// Whether the cache has room for one more sequence.
//
// `never_evict` keeps room for all that each sequence could ever need. `fill` forecasts how the running sequences will
// grow and when they will end, and admits what fits beside their peak. A sequence that can only end at its limit is
// forecast exactly; any other is taken to be like one of those that ended lately. If that proves wrong, one is
// preempted.
#pragma once

#include <array>
#include <list>
#include <vector>

#include "cache/state_store.h"
#include "executor/sequence.h"

namespace bolide {

enum class CapacityPolicy { fill, never_evict };

class Capacity {
 public:
  // `table_entries` is what the page tables of one step hold together.
  Capacity(CapacityPolicy policy, const StateStore& store, int table_entries);

  void survey(const std::list<Sequence>& running);
  // Whether it and its followers fit beside those surveyed and those reserved for since. If so, it is reserved for.
  bool reserve(const Sequence& sequence, const Hit& hit);
  void learn(const Sequence& ended);

 private:
  // The tokens that its cache will hold at its end.
  int final_tokens(const Sequence& sequence) const;
  int prompt_pages(const Sequence& sequence) const;  // That are full.
  int peak_growth(const std::list<Sequence>& running, int group);

  CapacityPolicy policy_;
  const StateStore& store_;
  int table_entries_;
  std::vector<int> spare_pages_;
  std::int64_t spare_entries_ = 0;
  std::array<int, 128> recent_outputs_;
  std::size_t ended_ = 0;
  struct Change {
    int pages = 0, slope = 0;
  };
  std::vector<Change> changes_;
};

}  // namespace bolide
