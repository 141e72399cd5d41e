// Quantizing without calibration.
#pragma once

#include "core/weight.h"

namespace bolide {

// Rounds each value as code_of(value / scale) does. Without offsets, a group's largest magnitude maps to
// reach_of(code). With them, the integer codes span the group's values and zero, and an offset is a whole number of
// scales. Scales are numbers of the weight's dtype, as in a checkpoint; that of a group with a NaN or an infinity is
// not finite.
WeightPtr rounded_to_nearest(WeightPtr weight, const Format& format);

}  // namespace bolide
