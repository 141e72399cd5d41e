// The one layout that products read, for weights and for cached keys alike.
//
// A panel is kPanelWidth columns of a product's result. It is a series of steps along the depth, each with one unit for
// every column: a code, a float32, a float16, or two consecutive bfloat16 values, as the dot-product instruction wants
// them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "core/portable.h"

namespace bolide::cpu::simd {

inline constexpr int kPanelWidth = 32;

constexpr int depth_per_step(DType dtype) { return dtype == DType::bf16 ? 2 : 1; }
constexpr int unit_bytes(DType dtype) { return depth_per_step(dtype) * size_of(dtype); }
constexpr int step_bytes(DType dtype) { return kPanelWidth * unit_bytes(dtype); }
constexpr std::int64_t steps_of(DType dtype, std::int64_t depth) {
  return dtype == DType::bf16 ? (depth + 1) >> 1 : depth;
}
constexpr std::int64_t panel_bytes(DType dtype, std::int64_t depth) {
  return steps_of(dtype, depth) * step_bytes(dtype);
}

// Copy `depth` dense values to and from one column. Writing half of a unit clears its other half.
void write_column(std::byte* panel, int column, const std::byte* values, DType dtype, std::int64_t depth);
void read_column(const std::byte* panel, int column, std::byte* values, DType dtype, std::int64_t depth);

// Copies `count` elements of 1, 2 or 4 bytes, which lie the given numbers of bytes apart.
void copy_strided(std::byte* target, int target_stride, const std::byte* source, int source_stride, int element_bytes,
                  std::int64_t count);

}  // namespace bolide::cpu::simd
