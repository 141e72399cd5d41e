#include "quantize/recipes.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <utility>

#include "core/vectorized.h"
#include "weights/quantized/nearest.h"

namespace bolide::quantize {
namespace {

// Each end of a group's range is pulled in by 0 to kClipSteps - 1 times kClipStep.
constexpr int kClipSteps = 6, kClips = kClipSteps * kClipSteps;
constexpr float kClipStep = 0.06f;

class Rescaled final : public Weight {
 public:
  Rescaled(WeightPtr source, Factors factors)
      : Weight(source->name(), DType::f32, source->shape()),
        source_(converted(std::move(source), DType::f32)),
        factors_(std::move(factors)) {
    factors_.rows.resize(rows(), 1);
    factors_.columns.resize(columns(), 1);
  }

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    source_->read(first_row, row_count, out);
    const std::int64_t width = columns();
    for (std::int64_t row = 0; row < row_count; ++row) {
      float* values = reinterpret_cast<float*>(out) + row * width;
      const float factor = factors_.rows[first_row + row];
      for (std::int64_t column = 0; column < width; ++column) values[column] *= factor * factors_.columns[column];
    }
  }

 private:
  WeightPtr source_;
  Factors factors_;
};

using Lanes = std::array<float, kClips>;

// The candidate ranges of one group, side by side.
struct Clips {
  Lanes lows, highs, scales, zeros;
};

// `errors` has room for one element a value.
BOLIDE_VECTORIZED Lanes losses_of(const Clips& clips, std::span<const float> values, const float* gram, float reach,
                                  Lanes* __restrict errors) {
  constexpr float kUnitSteps = 0x1.8p23f;  // Adding it rounds.
  const auto clamp = [](float value, float low, float high) {
    const float raised = value > low ? value : low;
    return raised < high ? raised : high;
  };
  Lanes losses{};
  for (std::size_t i = 0; i < values.size(); ++i, gram += values.size()) {
    for (int clip = 0; clip < kClips; ++clip) {
      const float steps = clamp(values[i], clips.lows[clip], clips.highs[clip]) / clips.scales[clip];
      const float code = clamp(steps + kUnitSteps - kUnitSteps + clips.zeros[clip], -reach - 0.5f, reach - 0.5f);
      errors[i][clip] = (code - clips.zeros[clip]) * clips.scales[clip] - values[i];
    }
    Lanes sums{};
    for (std::size_t j = 0; j <= i; ++j) {
      for (int clip = 0; clip < kClips; ++clip) sums[clip] += gram[j] * errors[j][clip];
    }
    for (int clip = 0; clip < kClips; ++clip) losses[clip] += sums[clip] * errors[i][clip];
  }
  return losses;
}

class Clipped final : public MappedRows {
 public:
  Clipped(const WeightPtr& source, const Format& format, Grams grams)
      : MappedRows(source, source->dtype(), std::nullopt), target_(format), grams_(std::move(grams)) {}

 private:
  void map(const std::byte* row, std::byte* out) const override {
    const std::int64_t size = target_.group;
    std::vector<float> values(columns());
    std::vector<Lanes> errors(size);
    convert(row, dtype(), values.data(), DType::f32, columns());
    for (std::int64_t first = 0; first < columns(); first += size) {
      const std::span<float> group(&values[first], size);
      const Clips clips = clips_of(group);
      const Lanes losses = losses_of(clips, group, &(*grams_)[first * size], reach_of(target_.code), errors.data());
      const auto best = std::ranges::min_element(losses) - losses.begin();
      for (float& value : group) value = std::min(std::max(value, clips.lows[best]), clips.highs[best]);
    }
    convert(values.data(), DType::f32, out, dtype(), columns());
  }

  Clips clips_of(std::span<const float> group) const {
    const auto [lowest, highest] = std::ranges::minmax(group);
    std::array<float, kClipSteps> below{}, above{};
    for (int step = 0; step < kClipSteps; ++step) {
      const float kept = 1 - kClipStep * static_cast<float>(step);
      below[step] = storable_scale(-lowest * kept, dtype());
      above[step] = storable_scale(highest * kept, dtype());
    }
    Clips clips{};
    for (int clip = 0; clip < kClips; ++clip) {
      const auto [low, high] = std::div(clip, kClipSteps);
      const Grid grid = grid_for(below[low], above[high], target_, dtype());
      clips.lows[clip] = -below[low];
      clips.highs[clip] = above[high];
      clips.scales[clip] = grid.scale;
      clips.zeros[clip] = static_cast<float>(grid.zero);
    }
    return clips;
  }

  Format target_;
  Grams grams_;
};

}  // namespace

WeightPtr rescaled(WeightPtr weight, Factors factors) {
  return std::make_shared<Rescaled>(std::move(weight), std::move(factors));
}

std::vector<float> values_of(const WeightPtr& weight) {
  std::vector<float> values(weight->rows() * weight->columns());
  converted(weight, DType::f32)->read(0, weight->rows(), reinterpret_cast<std::byte*>(values.data()));
  return values;
}

Grams grams_of(const WeightPtr& samples, int group, ThreadPool& pool) {
  const std::vector<float> values = values_of(samples);
  const std::int64_t width = samples->columns();
  std::vector<float> grams(width * group);
  pool.for_each(width / group, [&](std::int64_t index) {
    for (std::int64_t row = 0; row < samples->rows(); ++row) {
      const float* x = &values[row * width + index * group];
      for (int i = 0; i < group; ++i) {
        float* gram = &grams[(index * group + i) * group];
        const float twice = 2 * x[i];
        for (int j = 0; j < i; ++j) gram[j] += twice * x[j];
        gram[i] += x[i] * x[i];
      }
    }
  });
  return std::make_shared<const std::vector<float>>(std::move(grams));
}

WeightPtr clipped(WeightPtr weight, const Format& format, Grams grams) {
  return std::make_shared<Clipped>(std::move(weight), format, std::move(grams));
}

}  // namespace bolide::quantize
