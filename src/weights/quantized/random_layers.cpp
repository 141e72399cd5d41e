#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <random>

#include "weights/quantized/layers.h"
#include "weights/random_runs.h"

namespace bolide {
namespace {

struct CodePool {
  std::vector<std::uint8_t> codes;
  std::vector<float> scales;
  std::vector<float> offsets;
};

// Scales have few enough digits for any scheme to store them: E4M3's, or none at all for MXFP4.
CodePool make_code_pool(const Format& format, float deviation) {
  const float group = format.group ? static_cast<float>(format.group) : 4096;
  const float largest = std::max(std::sqrt(2 * std::log(group)) - 0.3f, 1.0f);  // Of so many normal numbers.
  const float spread = reach_of(format.code) / largest;
  const int digits = format.code == Code::fp4 && format.group == 32 ? 0 : 3;
  std::mt19937 generator;
  std::normal_distribution<float> normal;
  CodePool pool;
  for (std::int64_t i = 0; i < RandomRuns::kPoolSize; ++i) {
    pool.codes.push_back(code_of(format.code, normal(generator) * spread));
    const float wanted = deviation / spread * std::exp(0.1f * normal(generator));
    const float unit = std::ldexp(1.0f, std::ilogb(wanted) - digits);
    pool.scales.push_back(std::rint(wanted / unit) * unit);
    pool.offsets.push_back(std::rint(normal(generator) * spread / 4) * pool.scales.back());
  }
  return pool;
}

class RandomCodes final : public Weight {
 public:
  RandomCodes(const std::string& name, DType dtype, const LayerShape& shape, const LayerScheme& layer,
              std::shared_ptr<const CodePool> pool)
      : Weight(name, dtype, {shape.rows, shape.columns}, layer.format),
        runs_(name),
        block_rows_(layer.block_rows ? layer.block_rows : shape.rows),
        pool_(std::move(pool)) {}

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    const Format& to = *format();
    const std::int64_t groups = to.groups(columns());
    for (std::int64_t row = first_row; row < first_row + row_count; ++row, out += row_bytes()) {
      runs_.copy(pool_->codes.data(), 1, row, to.scales_at(columns()), out);
      runs_.copy(pool_->scales.data(), 4, row / block_rows_, groups, out + to.scales_at(columns()));
      if (to.has_offsets)
        runs_.copy(pool_->offsets.data(), 4, row / block_rows_, groups, out + to.offsets_at(columns()));
    }
  }

 private:
  RandomRuns runs_;
  std::int64_t block_rows_;
  std::shared_ptr<const CodePool> pool_;
};

class RandomLayers final : public QuantizedLayers {
 public:
  RandomLayers(Scheme scheme, DType dtype, float deviation)
      : QuantizedLayers(std::move(scheme)), dtype_(dtype), deviation_(deviation) {}

  std::optional<QuantizedLayer> layer(const std::string& path, const LayerShape& shape) const override {
    const std::optional<LayerScheme> how = scheme().of(path, shape.kind);
    if (!how) return std::nullopt;
    QuantizedLayer made{
        .weight = std::make_shared<RandomCodes>(path + ".weight", dtype_, shape, *how, pool(how->format)),
        .rounding = how->input};
    // Normalized inputs stay below 8. FP8 loses nothing by leaving more room.
    if (how->input && how->input->is_static) made.static_scale = how->input->code == Code::fp8 ? 0.125f : 0.0625f;
    if (how->act_order && how->format.group) {
      // Layers with one input share their order, as they do when it comes from that input's statistics.
      made.order.resize(shape.columns);
      std::iota(made.order.begin(), made.order.end(), 0);
      std::ranges::shuffle(made.order, std::minstd_rand());
    }
    return made;
  }

  CacheScales cache_scales(const std::string&) const override { return {}; }

 private:
  std::shared_ptr<const CodePool> pool(const Format& format) const {
    const std::lock_guard lock(mutex_);
    auto& found = pools_[{format.code, format.group}];
    if (!found) found = std::make_shared<const CodePool>(make_code_pool(format, deviation_));
    return found;
  }

  DType dtype_;
  float deviation_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<Code, int>, std::shared_ptr<const CodePool>> pools_;
};

}  // namespace

std::unique_ptr<QuantizedLayers> random_layers(Scheme scheme, DType dtype, float deviation) {
  return std::make_unique<RandomLayers>(std::move(scheme), dtype, deviation);
}

}  // namespace bolide
