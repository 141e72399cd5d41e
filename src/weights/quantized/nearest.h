// Quantizing without calibration.
#pragma once

#include "core/weight.h"

namespace bolide {

// Rounds each value as code_of(value / scale) does. Without offsets, a group's largest magnitude maps to
// reach_of(code). With them, the integer codes span the group's values and zero, and an offset is a whole number of
// scales. Scales are numbers of the weight's dtype, as in a checkpoint; that of a group with a NaN or an infinity is
// not finite.
WeightPtr rounded_to_nearest(WeightPtr weight, const Format& format);

// The parts of that, for a search that must foresee it.

// The nearest number of this type, but never 0.
float storable_scale(float scale, DType dtype);

// value = (code - zero) * scale
struct Grid {
  float scale = 1;
  int zero = 0;
};

// For a group whose largest magnitudes on either side of zero are these.
Grid grid_for(float below, float above, const Format& format, DType dtype);

}  // namespace bolide
