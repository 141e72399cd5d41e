// What a quantized layer does to its input before the product.
#pragma once

#include <optional>

#include "core/format.h"
#include "ir/graph.h"
#include "ops/norm.h"

namespace bolide {

struct Rounding {
  bool operator==(const Rounding&) const = default;

  Code code = Code::int8;  // int8 or fp8.
  int group = 0;           // Columns that share a scale; 0 is the whole row.
  // If 0, a group's scale is its largest magnitude over reach_of(code), and a group of zeros stays zeros.
  float scale = 0;
};

// value_of(code_of(x / scale)) * scale, in x's own type. With a scale of its own, a group with a NaN or an
// infinity gives some value that is not finite. With a fixed one, such values become what code_of() makes of them.
struct Round final : Op {
  explicit Round(Rounding how) : rounding(how) {}
  std::string name() const override { return "round"; }
  std::vector<Type> infer(const InputTypes& inputs) const override { return {inputs[0]}; }

  Rounding rounding;
};

// A Round of whole rows that leaves the codes and each row's scale apart, for a Linear that multiplies codes. With
// `norm`, each row is normalized first. Only the compiler makes this.
struct Quantize final : Op {
  enum Input { x, gain, bias };
  enum Output { codes, scales };

  explicit Quantize(Rounding how) : rounding(how) {}
  std::string name() const override { return norm ? norm->name() + "+quantize" : "quantize"; }
  std::vector<Type> infer(const InputTypes& inputs) const override {
    const Type& input = inputs[x];
    if (norm) norm->infer(inputs);
    return {{DType::code, input.shape}, {DType::f32, {input.shape.front()}}};
  }

  Rounding rounding;
  std::optional<Norm> norm;
};

// Column i of the result is column order[i] of x, for a weight whose columns were sorted by group. `order` is a
// constant.
struct PermuteColumns final : Op {
  enum Input { x, order };

  std::string name() const override { return "permute_columns"; }
  std::vector<Type> infer(const InputTypes& inputs) const override {
    inputs.expect(order, {DType::i32, {inputs[x].width()}});
    return {inputs[x]};
  }
};

}  // namespace bolide
