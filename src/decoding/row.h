// One row of logits as a Team reads it (see serial_team.h), with biases, penalties and bans laid over it. The logits
// themselves are never written: a token that is banned or edited is hidden in its group, and an edited one comes back
// as a further group that holds nothing else.
#pragma once

#include <cstdint>

#include "decoding/green_list.h"
#include "decoding/group.h"
#include "decoding/record.h"

namespace bolide::sampling {

inline constexpr int kMaskBits = 32;
// The most groups that a team's shortlist holds.
inline constexpr int kShortlist = 2048;

struct Overlay {
  const std::uint32_t* hidden = nullptr;  // A bit for each token. Null if there is no overlay.
  const Edit* edits = nullptr;
  int edit_count = 0;
  GreenList green{0, 0, 0};
  float green_bias = 0;
};

template <class Team>
class Row {
 public:
  BOLIDE_PORTABLE Row(Team& team, const float* logits, int vocabulary, const Overlay& overlay = {})
      : team_(team), logits_(logits), vocabulary_(vocabulary), overlay_(overlay) {}

  BOLIDE_PORTABLE Team& team() const { return team_; }
  BOLIDE_PORTABLE int vocabulary() const { return vocabulary_; }

  // Null if anything is laid over them.
  BOLIDE_PORTABLE const float* plain_logits() const { return overlay_.hidden ? nullptr : logits_; }
  BOLIDE_PORTABLE bool is_narrowed() const { return listed_ >= 0; }

  // Depths are measured from `best`. `own_best` is the best that for_all() gave this thread.
  BOLIDE_PORTABLE void set_best(float best, float own_best) {
    best_ = best;
    own_depth_ = best - own_best;
  }
  BOLIDE_PORTABLE float depth(float logit) const { return best_ - logit; }
  BOLIDE_PORTABLE float own_depth() const { return own_depth_; }

  BOLIDE_PORTABLE Group at(int index) const {
    const int groups = divide_up(vocabulary_, Group::kTokens);
    Group group{index, {-INFINITY, -INFINITY, -INFINITY, -INFINITY}};
    if (index < groups) {
      for (int lane = 0; lane < Group::kTokens; ++lane) {
        if (group.token(lane) < vocabulary_) group.logits[lane] = logits_[group.token(lane)];
      }
      return overlaid(group);
    }
    const Edit& edit = overlay_.edits[index - groups];
    group.number = edit.token / Group::kTokens;
    for (int lane = 0; lane < Group::kTokens; ++lane) {
      if (group.token(lane) == edit.token) group.logits[lane] = edit.logit;
    }
    return group;
  }

  // Calls visit(index, at(index)) for this thread's share of the row, or of the shortlist if there is one.
  template <class Visit>
  BOLIDE_PORTABLE void for_all(Visit visit) const {
    const int whole = vocabulary_ / Group::kTokens;
    const bool is_listed = is_narrowed();
    const int stride = is_listed ? team_.local_threads() : team_.threads();
    for (int first = team_.thread(); !is_listed && first < whole; first += Team::kLoadsAtOnce * stride) {
      Group groups[Team::kLoadsAtOnce];
      Team::unrolled([&](int i) { groups[i].number = first + i * stride < whole ? first + i * stride : first; });
      Team::load(logits_, groups);
      Team::unrolled([&](int i) {
        if (first + i * stride < whole) visit(groups[i].number, overlaid(groups[i]));
      });
    }
    const int end = is_listed ? listed_ : divide_up(vocabulary_, Group::kTokens) + overlay_.edit_count;
    for (int i = is_listed ? team_.local_thread() : whole + team_.thread(); i < end; i += stride) {
      const int index = is_listed ? team_.shortlist()[i] : i;
      visit(index, at(index));
    }
  }

  // The same for the groups with a token no deeper than `reach`. A thread that has none reads nothing.
  template <class Visit>
  BOLIDE_PORTABLE void for_groups(float reach, Visit visit) const {
    if (!is_narrowed() && own_depth_ > reach) return;
    for_all([&](int index, const Group& group) {
      if (depth(group.top()) <= reach) visit(index, group);
    });
  }

  // Promises that nothing deeper than `reach` is asked for again. If few groups are left, later passes read only those.
  BOLIDE_PORTABLE void narrow(float reach) {
    team_.clear_shortlist();
    for_groups(reach, [&](int index, const Group&) { team_.add_to_shortlist(index); });
    if (const int count = team_.count_shortlist(); count <= kShortlist) listed_ = count;
  }

 private:
  BOLIDE_PORTABLE Group overlaid(Group group) const {
    if (!overlay_.hidden) return group;
    if (!overlay_.green.is_empty()) {
      for (int lane = 0; lane < Group::kTokens; ++lane) {
        if (overlay_.green.holds(group.number, lane)) group.logits[lane] += overlay_.green_bias;
      }
    }
    const unsigned first = group.token(0);
    const std::uint32_t hidden = overlay_.hidden[first / kMaskBits] >> first % kMaskBits;
    for (int lane = 0; lane < Group::kTokens; ++lane) {
      if (hidden >> lane & 1) group.logits[lane] = -INFINITY;
    }
    return group;
  }

  Team& team_;
  const float* logits_;
  int vocabulary_;
  Overlay overlay_;
  float best_ = 0;
  float own_depth_ = 0;
  int listed_ = -1;  // The length of the shortlist, if there is one.
};

}  // namespace bolide::sampling
