// x[n, in] times the transpose of a constant weight[out, in], plus an optional float32 bias[out]. The weight may be
// quantized.
//
// Models give only those three inputs. The compiler fuses in the rest, which apply in this order:
//   x_scales     x holds codes of the kind `x_code` (see Quantize), and each row of the product is multiplied by its
//                scale
//   addend       is added: [n, out], in the activations' type. A kernel gets it only in steps with adapters
//   squares      the product is divided by the root mean square of the row that Prescale saw, before the bias
//   activation   applies to the result, or with `gated` to its first half, which then multiplies the second half
//   rounding     Quantize of the result, at a fixed scale, gives the outputs
//   residual     is added
//   next_gain    Prescale of the result gives two more outputs
//   append       AppendKv of the result, with `entries` and optional `rotations`; the output is the query
// At most one of activation, residual and append is used.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/quantize.h"

namespace bolide {

// The checkpoint's modules that a Linear stands for, by which adapters name their targets.
struct LinearOrigin {
  struct Part {
    std::string module;
    int first_row = 0;  // Within the module.
    int rows = 0;
  };

  std::vector<Part> parts;  // In the order of the weight's rows.
  // If not null, the modules' input has been multiplied by these, column by column.
  std::shared_ptr<const std::vector<float>> input_scales;
};

struct Linear final : Op {
  enum Input { x, weight, bias, squares, residual, next_gain, entries, rotations, x_scales, addend };
  enum Output { y, next_scaled, next_squares, y_scales = next_scaled };

  explicit Linear(DType result_type) : result(result_type) {}
  std::string name() const override;
  std::vector<Type> infer(const InputTypes& inputs) const override;
  bool writes_state() const override { return append.has_value(); }

  DType result;
  // These two go with `squares`. The factor multiplies the product, and was taken out of the gain that Prescale used.
  float epsilon = 0;
  float gain_factor = 1;
  Code x_code = Code::int8;  // Goes with `x_scales`.
  bool twelve_bits = false;  // The back end may pack the weight as in core/twelve_bits.h.
  Activation activation = Activation::none;
  bool gated = false;
  std::optional<Rounding> rounding;
  std::optional<StateSpec> append;
  LinearOrigin origin;
};

// Whether anything has been fused onto the result of this Linear node.
bool has_epilogue(const Node& linear);

}  // namespace bolide
