// Weights that tests make up.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/weight.h"
#include "support/random.h"

namespace bolide::test {

WeightPtr weight_of_bytes(std::string name, DType dtype, std::vector<std::int64_t> shape, std::vector<std::byte> bytes,
                          std::optional<Format> format = std::nullopt);

// Every code but NaN is as likely as any other. Scales have either sign and differ by group, as do offsets.
WeightPtr random_codes(Random& random, std::string name, DType dtype, int rows, int columns, const Format& format,
                       float deviation);

// Decoded, if the weight is quantized.
std::vector<float> values_of(const WeightPtr& weight);

}  // namespace bolide::test
