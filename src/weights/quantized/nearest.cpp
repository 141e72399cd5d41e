// The loops compare floats by their bits and round by adding a large number, which compilers can vectorize.
#include "weights/quantized/nearest.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/error.h"
#include "core/quantized.h"
#include "core/vectorized.h"

namespace bolide {
namespace {

constexpr std::uint32_t kSignBit = 0x80000000;

// The bits of the largest magnitudes on either side of zero.
struct Extent {
  std::uint32_t below;
  std::uint32_t above;
};

BOLIDE_VECTORIZED Extent extent_of(const float* values, std::int64_t count) {
  std::uint32_t below = kSignBit;
  std::int32_t above = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::uint32_t>(values[i]);
    below = bits > below ? bits : below;
    above = static_cast<std::int32_t>(bits) > above ? static_cast<std::int32_t>(bits) : above;
  }
  return {below & ~kSignBit, static_cast<std::uint32_t>(above)};
}

BOLIDE_VECTORIZED void encode_integers(const float* __restrict values, std::int64_t count, float scale, int zero,
                                       int half, std::uint8_t* __restrict codes) {
  constexpr float kUnitSteps = 0x1.8p23f;
  const std::uint32_t origin = std::bit_cast<std::uint32_t>(kUnitSteps) - zero;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto code = static_cast<std::int32_t>(std::bit_cast<std::uint32_t>(values[i] / scale + kUnitSteps) - origin);
    codes[i] = std::min(std::max(code, -half), half - 1);
  }
}

BOLIDE_VECTORIZED void encode_floats(const float* __restrict values, std::int64_t count, float scale, Code code,
                                     std::uint8_t* __restrict codes) {
  const int dropped_bits = code == Code::fp8 ? 20 : 22, sign_shift = 32 - bits_of(code);
  const auto reach = std::bit_cast<std::uint32_t>(reach_of(code));
  const auto lowest = std::bit_cast<std::uint32_t>(code == Code::fp8 ? 0x1p-6f : 1.0f);
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::uint32_t>(values[i] / scale);
    const std::uint32_t magnitude = std::min(bits & ~kSignBit, reach);
    const std::uint32_t power = std::max(magnitude & 0x7f800000, lowest), large = power + (dropped_bits << 23);
    const auto sum = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + std::bit_cast<float>(large));
    codes[i] = (((power - lowest) >> dropped_bits) + sum - large) | (bits & kSignBit) >> sign_shift;
  }
}

class Nearest final : public MappedRows {
 public:
  Nearest(const WeightPtr& source, const Format& format) : MappedRows(source, source->dtype(), format) {}

 private:
  void map(const std::byte* row, std::byte* out) const override {
    const Format& to = *format();
    const auto values = std::make_unique_for_overwrite<float[]>(columns());
    convert(row, dtype(), values.get(), DType::f32, columns());
    std::fill(out + columns(), out + to.scales_at(columns()), std::byte{});
    const int half = 1 << (bits_of(to.code) - 1);
    for (std::int64_t group = 0, groups = to.groups(columns()); group < groups; ++group) {
      const std::int64_t first = group * to.group, count = group + 1 < groups ? to.group : columns() - first;
      const Extent extent = extent_of(values.get() + first, count);
      const auto [scale, zero] =
          grid_for(std::bit_cast<float>(extent.below), std::bit_cast<float>(extent.above), to, dtype());
      std::memcpy(out + to.scales_at(columns()) + 4 * group, &scale, 4);
      if (to.has_offsets) {
        const float offset = static_cast<float>(-zero) * scale;
        std::memcpy(out + to.offsets_at(columns()) + 4 * group, &offset, 4);
      }
      auto* codes = reinterpret_cast<std::uint8_t*>(out + first);
      if (is_integer(to.code)) {
        encode_integers(values.get() + first, count, scale, zero, half, codes);
      } else {
        encode_floats(values.get() + first, count, scale, to.code, codes);
      }
    }
  }
};

}  // namespace

float storable_scale(float scale, DType dtype) {
  std::byte narrow[sizeof scale];
  convert(&scale, DType::f32, narrow, dtype, 1);
  convert(narrow, dtype, &scale, DType::f32, 1);
  return std::max(scale, dtype == DType::f16 ? 0x1p-24f : 0x1p-100f);
}

Grid grid_for(float below, float above, const Format& format, DType dtype) {
  // Compared by their bits, so that a NaN wins.
  const float larger = std::bit_cast<std::uint32_t>(below) > std::bit_cast<std::uint32_t>(above) ? below : above;
  const float reach = reach_of(format.code);
  const float scale = storable_scale((format.has_offsets ? below / 2 + above / 2 : larger) / reach, dtype);
  if (!format.has_offsets) return {scale};
  return {scale, static_cast<std::int8_t>(code_of(format.code, below / scale - (reach + 0.5f)))};
}

WeightPtr rounded_to_nearest(WeightPtr weight, const Format& format) {
  if (weight->format()) {
    fail(ErrorCode::invalid_argument, "cannot quantize {} to {}: it is already quantized, as {}", weight->name(),
         to_string(format), to_string(*weight->format()));
  }
  return std::make_shared<Nearest>(weight, format);
}

}  // namespace bolide
