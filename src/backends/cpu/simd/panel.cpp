#include "backends/cpu/simd/panel.h"

#include <cstring>

namespace bolide::cpu::simd {

void copy_strided(std::byte* target, int target_stride, const std::byte* source, int source_stride, int element_bytes,
                  std::int64_t count) {
  const auto copy = [&]<int kBytes>() {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i)
      std::memcpy(target + i * target_stride, source + i * source_stride, kBytes);
  };
  if (element_bytes == 1) return copy.operator()<1>();
  element_bytes == 2 ? copy.operator()<2>() : copy.operator()<4>();
}

void write_column(std::byte* panel, int column, const std::byte* values, DType dtype, std::int64_t depth) {
  const int unit = unit_bytes(dtype);
  const std::int64_t whole = depth / depth_per_step(dtype);
  copy_strided(panel + column * unit, step_bytes(dtype), values, unit, unit, whole);
  if (whole == steps_of(dtype, depth)) return;
  const std::byte last[] = {values[whole * unit], values[whole * unit + 1], {}, {}};
  std::memcpy(panel + column * unit + whole * step_bytes(dtype), last, sizeof(last));
}

void read_column(const std::byte* panel, int column, std::byte* values, DType dtype, std::int64_t depth) {
  const int unit = unit_bytes(dtype);
  const std::int64_t whole = depth / depth_per_step(dtype);
  copy_strided(values, unit, panel + column * unit, step_bytes(dtype), unit, whole);
  if (whole == steps_of(dtype, depth)) return;
  std::memcpy(values + whole * unit, panel + column * unit + whole * step_bytes(dtype), size_of(dtype));
}

}  // namespace bolide::cpu::simd
