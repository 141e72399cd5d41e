// Recipes on quantized weights.
#pragma once

#include <optional>
#include <string>

#include "core/weight.h"

namespace bolide {

// "int4/128+offsets"
std::string to_string(const Format& format);

// The values, in the weight's dtype. Returns `weight` itself if it is not quantized.
WeightPtr dequantized(WeightPtr weight);

// A format that holds both without loss, if there is one.
std::optional<Format> common_format(const Format& a, const Format& b);

// The same values in a format that is common to the weight's and some other.
WeightPtr widened(WeightPtr weight, const Format& format);

}  // namespace bolide
