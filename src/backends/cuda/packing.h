// Which Encoding a weight gets, and what it takes in memory (see tile/weight_layout.h).
#pragma once

#include <optional>

#include "backends/cuda/tile/weight_layout.h"
#include "runtime/tactic.h"

namespace bolide::cuda {

// For a weight that is decoded to its dtype. A quantized one that no decoder suits gets none, and loads dequantized.
Encoding encoding_for(const Weight& weight, bool twelve_bits);

// For a weight that multiplies these codes; nothing if it cannot.
std::optional<Encoding> encoding_for_codes(const Weight& weight, Code x_code);

WeightLayout layout_of(const Weight& weight, Encoding encoding);

Constant in_strips(WeightPtr weight, Encoding encoding);
// Nothing if the constant is row-major.
std::optional<WeightLayout> layout_of(const Constant& constant);

}  // namespace bolide::cuda
