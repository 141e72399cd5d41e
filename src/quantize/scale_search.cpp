#include "quantize/scale_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/quantized.h"
#include "quantize/recipes.h"
#include "weights/quantized/nearest.h"

namespace bolide::quantize {
namespace {

constexpr std::int64_t kSampledRows = 512;
constexpr int kExponents = 10;
// Of the mean magnitude. A channel that the text left silent would otherwise get a scale without bound.
constexpr float kFloor = 0.01f;

WeightPtr sample_rows(const Site& site, const std::vector<WeightPtr>& constants) {
  std::vector<RowRun> runs;
  for (const ValueId id : site.weights)
    runs.push_back({converted(constants[id], DType::f32), 0, constants[id]->rows()});
  const WeightPtr all = join_rows(constants[site.weights.front()]->name(), std::move(runs));
  const std::int64_t count = std::min(kSampledRows, all->rows());
  std::vector<RowRun> picked(count);
  for (std::int64_t i = 0; i < count; ++i) picked[i] = {all, i * all->rows() / count, 1};
  return weight_from(all->name(), {count, all->columns()}, values_of(join_rows(all->name(), std::move(picked))));
}

// For each column, the logarithm of the largest magnitude in its channel, less the mean of those logarithms.
std::vector<float> log_profile(const Site& site, const std::vector<float>& magnitudes) {
  const auto mean = [](const std::vector<float>& values) {
    return std::reduce(values.begin(), values.end()) / static_cast<float>(values.size());
  };
  std::vector<float> channels(magnitudes.size(), kFloor * mean(magnitudes) + std::numeric_limits<float>::min());
  for (std::size_t i = 0; i < magnitudes.size(); ++i) {
    channels[site.channels[i]] = std::max(channels[site.channels[i]], magnitudes[i]);
  }
  std::vector<float> profile(magnitudes.size());
  for (std::size_t i = 0; i < profile.size(); ++i) profile[i] = std::log(channels[site.channels[i]]);
  const float centre = mean(profile);
  for (float& value : profile) value -= centre;
  return profile;
}

}  // namespace

WeightPtr smoothed_input(const WeightPtr& samples, std::vector<float> scales) {
  for (float& scale : scales) scale = 1 / scale;
  return rescaled(samples, {.columns = std::move(scales)});
}

std::vector<float> search_scales(const Site& site, const Observation& input, const std::vector<WeightPtr>& constants,
                                 const Scheme& scheme, Device& device) {
  const WeightPtr weight = sample_rows(site, constants);
  const std::vector<float> exact = product(device, input.samples, weight, scheme.dtype);
  const bool rounds_input = scheme.inputs != Scheme::unrounded;
  const auto rounded = [&](WeightPtr matrix) {
    return dequantized(rounded_to_nearest(converted(std::move(matrix), scheme.dtype), scheme.format));
  };
  const auto loss_of = [&](const std::vector<float>& scales) {
    const WeightPtr x = smoothed_input(input.samples, scales);
    const std::vector<float> found =
        product(device, rounds_input ? rounded(x) : x, rounded(rescaled(weight, {.columns = scales})), scheme.dtype);
    return std::transform_reduce(found.begin(), found.end(), exact.begin(), 0.0, std::plus(),
                                 [](double a, double b) { return (a - b) * (a - b); });
  };

  // A rounded input suffers from its peaks; a weight's error counts by the input's usual size.
  const auto measure = rounds_input ? &Magnitudes::peaks : &Magnitudes::sums;
  Magnitudes of_weight(weight->columns());
  of_weight.add(values_of(weight));
  const std::vector<float> inputs = log_profile(site, input.magnitudes.*measure);
  const std::vector<float> weights = log_profile(site, of_weight.*measure);

  // input^a / weight^(1 - a) as in SmoothQuant, and input^a as in AWQ.
  std::vector<float> best(inputs.size(), 1), scales(inputs.size());
  double least = std::numeric_limits<double>::infinity();
  for (int step = 0; step < kExponents; ++step) {
    const float exponent = static_cast<float>(step) / kExponents;
    for (const float counter : {0.0f, 1 - exponent}) {
      for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = std::exp(exponent * inputs[i] - counter * weights[i]);
      if (const double loss = loss_of(scales); loss < least) {
        least = loss;
        best = scales;
      }
    }
  }
  return best;
}

}  // namespace bolide::quantize
