// What loading a checkpoint needs beyond the recipes of core/weight.h.
#pragma once

#include "core/weight.h"

namespace bolide {

// The source is held in memory from the first read until each row of the result has been read.
WeightPtr transposed(WeightPtr matrix);

// Whether two weights of one type and shape have the same bits. Reads both, in pieces, up to the first difference.
bool same_values(const Weight& first, const Weight& second);

}  // namespace bolide
