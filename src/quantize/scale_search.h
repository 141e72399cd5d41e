// Choosing how much of each input channel's magnitude to move into the weights. SmoothQuant does that to make inputs
// easier to round, and AWQ to give the weights that meet large inputs a finer grid.
#pragma once

#include <vector>

#include "quantize/calibration.h"
#include "quantize/scheme.h"

namespace bolide::quantize {

// The scales for smooth() under which the scheme changes the site's results least, on samples of its input and of its
// weights' rows. Ones are among the candidates.
std::vector<float> search_scales(const Site& site, const Observation& input, const std::vector<WeightPtr>& constants,
                                 const Scheme& scheme, Device& device);

// The samples as they are once smooth() has applied these scales.
WeightPtr smoothed_input(const WeightPtr& samples, std::vector<float> scales);

}  // namespace bolide::quantize
