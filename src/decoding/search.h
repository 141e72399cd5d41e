// The best token of a row under a score that is costly for a token but cheap to bound for a group. One pass keeps each
// thread's two highest bounds. Each thread then scores one group, and reads its share again only if the other could
// win.
#pragma once

#include <cmath>
#include <cstdint>

#include "decoding/row.h"

namespace bolide::sampling {

// Ties go to the lower token.
struct Leader {
  BOLIDE_PORTABLE bool beats(const Leader& other) const {
    return score > other.score || (score == other.score && token < other.token);
  }

  float score = -INFINITY;
  std::int32_t token = INT32_MAX;
  float logit = -INFINITY;
};

template <class Team>
BOLIDE_PORTABLE Leader best_of(Team& team, Leader own) {
  return team.reduce(own, [](Leader a, Leader b) { return a.beats(b) ? a : b; });
}

struct Bounds {
  BOLIDE_PORTABLE void add(int group_index, float bound) {
    if (bound > first) index = group_index;
    second = higher(second, lower(first, bound));
    first = higher(first, bound);
  }

  float first = -INFINITY;
  float second = -INFINITY;
  int index = -1;  // Of the group that gave `first`.
};

// Scores a token by its logit.
struct Likelihood {
  BOLIDE_PORTABLE float bound(const Group& group) const { return group.top(); }
  BOLIDE_PORTABLE float score(int, float logit) const { return logit; }

  float reach = INFINITY;  // Deeper tokens cannot win.
};

// `bounds` are no lower than the judge's, and cover this thread's share of the row.
template <class Team, class Judge>
BOLIDE_PORTABLE Leader settle(const Row<Team>& row, const Bounds& bounds, const Judge& judge) {
  Leader leader;
  const auto consider = [&](const Group& group) {
    for (int lane = 0; lane < Group::kTokens; ++lane) {
      const Leader candidate{judge.score(group.token(lane), group.logits[lane]), group.token(lane), group.logits[lane]};
      if (candidate.beats(leader)) leader = candidate;
    }
  };
  if (bounds.index >= 0) consider(row.at(bounds.index));
  leader = best_of(row.team(), leader);
  if (bounds.second >= leader.score && bounds.second > -INFINITY) {
    row.for_groups(judge.reach, [&](int, const Group& group) {
      if (judge.bound(group) >= leader.score) consider(group);
    });
  }
  return best_of(row.team(), leader);
}

// The first pass over a row: finds its likeliest token, and shows every group to `also`. A NaN gives +infinity.
template <class Team, class Also>
BOLIDE_PORTABLE Leader survey(Row<Team>& row, Also also) {
  Bounds bounds;
  float sum = 0;
  row.for_all([&](int index, const Group& group) {
    bounds.add(index, group.top());
    sum += (group.logits[0] + group.logits[1]) + (group.logits[2] + group.logits[3]);
    also(index, group);
  });
  const bool has_nan = row.team().reduce(int{sum != sum}, [](int a, int b) { return a | b; });
  if (has_nan) return {INFINITY, 0, INFINITY};
  const Leader best = settle(row, bounds, Likelihood());
  row.set_best(best.logit, bounds.first);
  return best;
}

// The survey for one who needs nothing else of it. A team may have a quicker overload.
template <class Team>
BOLIDE_PORTABLE Leader find_likeliest(Row<Team>& row) {
  return survey(row, [](int, const Group&) {});
}

}  // namespace bolide::sampling
