// What is done to each Linear of a model.
#pragma once

#include "core/dtype.h"
#include "core/format.h"

namespace bolide::quantize {

struct Scheme {
  // Inputs that are rounded have the weights' code.
  enum Inputs { unrounded, scale_per_token, fixed_scale };

  Format format;
  DType dtype = DType::f32;  // Of the scales, and of the tensors that are not quantized.
  Inputs inputs = unrounded;
  bool smooths = false;  // Moves scales from the inputs to the weights.
  bool clips = false;    // Searches for each group's range.
};

}  // namespace bolide::quantize
