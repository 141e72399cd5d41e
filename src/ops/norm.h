// Normalization. Gains and biases are float32.
#pragma once

#include "ir/graph.h"

namespace bolide {

// Normalizes each group of as many columns as `gain` has: a whole row, or one head.
struct Norm final : Op {
  enum Input { x, gain, bias /* optional */ };
  enum Kind { rms, layer };

  Norm(Kind norm_kind, float norm_epsilon) : kind(norm_kind), epsilon(norm_epsilon) {}
  std::string name() const override { return kind == rms ? "rms_norm" : "layer_norm"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;

  Kind kind;
  float epsilon;
};

// The half of an RMS norm that needs no whole row: x * gain, and partial sums of x squared, with room for one for each
// kColumns columns. The Linear that follows divides its result by the root mean square. A layer whose input is
// scaled by column uses the first output alone.
struct Prescale final : Op {
  enum Input { x, gain };
  enum Output { scaled, squares };
  static constexpr int kColumns = 16;

  static Type squares_type(const Type& input);
  std::string name() const override { return "prescale"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;
};

}  // namespace bolide
