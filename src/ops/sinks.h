// Attention sinks in a rolling window.
//
// A sequence's cache holds its first few tokens, the sinks, and then its latest ones. When it is full, the oldest of
// those are dropped, whole pages' worth at a time, so the others keep their places within their pages and their
// rotations. Only the pages that hold the sinks are made anew: the sinks' keys are turned on to the positions just
// before the oldest token left. They are always turned from the originals, so no error builds up.
#pragma once

#include "ops/attention.h"

namespace bolide {

// Fills the first pages of each span that has `moved_sinks`, from float32[pairs] rotary frequencies.
struct MoveSinks final : Op {
  static constexpr std::uint32_t kCondition = 1U << 30;

  explicit MoveSinks(StateSpec spec) : state(spec) {}
  std::string name() const override { return "move_sinks"; }
  std::vector<Type> infer(const InputTypes&) const override { return {}; }
  bool writes_state() const override { return true; }

  StateSpec state;
};

}  // namespace bolide
