// Rotary position embeddings.
#pragma once

#include "ir/graph.h"
#include "ops/rotary_angle.h"

namespace bolide {

// From float32[pairs] frequencies, float32[rows, 2 * pairs]: each row's cosines, then its sines. Layers share it.
struct Rotations final : Op {
  explicit Rotations(RotaryScaling rotary_scaling) : scaling(rotary_scaling) {}
  std::string name() const override { return "rotations"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;

  RotaryScaling scaling;
};

// Turns dimensions i and i + pairs of each head, where a head has 2 * pairs dimensions.
struct Rotate final : Op {
  enum Input { x, rotations };

  std::string name() const override { return "rotate"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;
};

}  // namespace bolide
