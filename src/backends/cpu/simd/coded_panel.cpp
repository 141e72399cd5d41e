#include "backends/cpu/simd/coded_panel.h"

#include <array>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

namespace bolide::cpu::simd {
namespace {

using Quads = std::array<std::uint32_t, kChunkDepth / 4>;
constexpr std::uint32_t kEachByte = 0x01010101;

template <int kBits>
void write_plane(const Quads& quads, int first_bit, int column, std::byte* plane) {
  constexpr int kRows = divide_up(kBits, 2);
  std::uint32_t words[kRows] = {};
#pragma GCC unroll 4
  for (int quad = 0; quad < kChunkDepth / 4; ++quad) {
    words[quad * kBits / 8] |= (quads[quad] >> first_bit & ((1 << kBits) - 1) * kEachByte)
                               << field_place(kBits, column, 4 * quad).shift;
  }
  auto* const first = reinterpret_cast<std::uint32_t*>(plane + field_place(kBits, column, 0).word_at);
  if (kBits == 1 && column >= kPanelWidth / 2) words[0] |= *first;
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) first[row * kPanelWidth] = words[row];
}

// Columns are written in order.
template <Code kCode>
void write_chunks(const std::byte* codes, int depth, int column, std::byte* chunk) {
  constexpr int kLow = low_bits_of(kCode), kHigh = high_bits_of(kCode);
  for (int done = 0; done < depth; done += kChunkDepth, chunk += plane_bytes(kLow + kHigh)) {
    Quads quads;
    std::memcpy(quads.data(), codes + done, sizeof(quads));
#pragma GCC unroll 4
    for (std::uint32_t& quad : quads) quad = swap_middle_bytes(quad) ^ bias_of(kCode) * kEachByte;
    write_plane<kLow>(quads, 0, column, chunk);
    if constexpr (kHigh > 0) write_plane<kHigh>(quads, kLow, column, chunk + plane_bytes(kLow));
  }
}

constexpr auto kChunkWriters = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{write_chunks<static_cast<Code>(kIndex)>...};
}(std::make_integer_sequence<int, kCodeCount>());

int read_field(const std::byte* plane, int bits, int column, int depth) {
  const auto [word_at, shift] = field_place(bits, column, depth);
  return std::to_integer<int>(plane[word_at + shift / 8]) >> shift % 8 & ((1 << bits) - 1);
}

bool holds_fp8_nan(const std::byte* codes, std::int64_t count) {
  return std::memchr(codes, 0x7f, count) || std::memchr(codes, 0xff, count);
}

}  // namespace

CodedPanel::CodedPanel(const Weight& weight)
    : format_(*weight.format()), depth_(weight.columns()), group_(format_.group ? format_.group : depth_) {
  for (int depth = kMaxRunDepth; depth > 0; depth -= kChunkDepth) {
    const RunShape shape{.depth = depth,
                         .code_bytes = depth / kChunkDepth * plane_bytes(bits_of(code())),
                         .bias = static_cast<float>(bias_of(code())),
                         .scale_type = weight.dtype() == DType::f32 ? DType::f32 : DType::f16,
                         .has_offsets = format_.has_offsets};
    const std::int64_t runs = depth_ / group_ * divide_up(group_, depth) + divide_up(depth_ % group_, depth);
    if (runs_ > 0 && runs * shape.bytes() >= runs_ * shape_.bytes()) continue;
    shape_ = shape;
    runs_ = runs;
  }
}

void CodedPanel::write(const std::byte* rows, std::byte* panel) const {
  const std::int64_t row_bytes = format_.row_bytes(depth_);
  for_each_run([&](std::int64_t index, Run run) {
    std::byte filled[kMaxRunDepth] = {};
    for (int column = 0; column < kPanelWidth; ++column) {
      const std::byte* codes = rows + column * row_bytes + run.first;
      if (run.count < shape_.depth) codes = static_cast<std::byte*>(std::memcpy(filled, codes, run.count));
      kChunkWriters[static_cast<int>(code())](codes, shape_.depth, column, panel + run_at(index));
    }
  });
  write_scales(rows, panel);
}

void CodedPanel::write_scales(const std::byte* rows, std::byte* panel) const {
  constexpr int kLargestExponent = 14;
  const std::int64_t groups = format_.groups(depth_), count = groups * (format_.has_offsets ? 2 : 1);
  // The scales, then the offsets; and the same for all columns, by group.
  std::vector<float> own(count), all(count * kPanelWidth);
  for (int column = 0; column < kPanelWidth; ++column) {
    const std::byte* row = rows + column * format_.row_bytes(depth_);
    std::memcpy(own.data(), row + format_.scales_at(depth_), count * sizeof(float));
    float peak = 0x1p-100f;
    for (const float value : own) peak = std::isfinite(value) ? std::max(peak, std::abs(value)) : peak;
    float factor = std::ldexp(1.0f, std::ilogb(peak) - kLargestExponent);
    for (std::int64_t i = 0; i < count; ++i) all[i * kPanelWidth + column] = own[i] * (1 / factor);
    if (count == 1) {
      factor = own[0];
      all[column] = 1;
    }
    // The decoders take that code for a number.
    if (code() == Code::fp8 && holds_fp8_nan(row, depth_)) factor = NAN;
    reinterpret_cast<float*>(panel)[column] = factor;
  }
  for_each_run([&](std::int64_t index, Run run) {
    std::byte* target = panel + run_at(index) + shape_.code_bytes;
    for (std::int64_t i = run.group; i < count; i += groups, target += shape_.scale_bytes()) {
      convert(&all[i * kPanelWidth], DType::f32, target, shape_.scale_type, kPanelWidth);
    }
  });
}

void CodedPanel::read_column(const std::byte* panel, int column, float* values) const {
  const float factor = reinterpret_cast<const float*>(panel)[column];
  const int low = low_bits_of(code()), high = high_bits_of(code());
  for_each_run([&](std::int64_t index, Run run) {
    const std::byte* codes = panel + run_at(index);
    const std::byte* scales = codes + shape_.code_bytes + column * size_of(shape_.scale_type);
    float scale = 0, offset = 0;
    convert(scales, shape_.scale_type, &scale, DType::f32, 1);
    if (shape_.has_offsets) convert(scales + shape_.scale_bytes(), shape_.scale_type, &offset, DType::f32, 1);
    for (int i = 0; i < run.count; ++i) {
      const std::byte* chunk = codes + i / kChunkDepth * plane_bytes(low + high);
      int field = read_field(chunk, low, column, i % kChunkDepth);
      if (high > 0) field |= read_field(chunk + plane_bytes(low), high, column, i % kChunkDepth) << low;
      values[run.first + i] = (value_of(code(), field - bias_of(code())) * scale + offset) * factor;
    }
  });
}

}  // namespace bolide::cpu::simd
