// A panel of a quantized weight: a float32 factor for each column, then a series of runs along the depth.
//
// A run is chunks of codes, then a scale for each column, then an offset for each if the format has any. A weight is
// (code * scale + offset) * factor. All runs are as deep, and each lies within one group; where a group ends early, the
// run is filled up, and meets zeros in the operand. Unless the weight's type is float32, scales and offsets are
// float16. The factor brings them into its range, so those that were stored in 16 bits of either kind stay exact.
//
// A chunk is kChunkDepth codes of each column, in one plane of bits or two. Integers are biased to be unsigned. A plane
// is rows of 32-bit words, one for each column. Four consecutive depths lie at the same place in bytes 0, 2, 1 and 3 of
// a word, so one shift brings one code, a pair in 16-bit lanes, or all four in 8-bit lanes to the lowest bits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/panel.h"
#include "core/weight.h"

namespace bolide::cpu::simd {

inline constexpr int kCodeCount = static_cast<int>(Code::fp8) + 1;
inline constexpr int kChunkDepth = 16;
inline constexpr int kMaxRunDepth = 128;
// One row of words, or the factors.
inline constexpr int kWordRowBytes = kPanelWidth * 4;

// The plane of the low bits comes first.
constexpr int low_bits_of(Code code) { return bits_of(code) == 8 ? 8 : bits_of(code) >= 4 ? 4 : 2; }
constexpr int high_bits_of(Code code) { return bits_of(code) - low_bits_of(code); }
constexpr int bias_of(Code code) { return is_integer(code) ? 1 << (bits_of(code) - 1) : 0; }
constexpr int plane_bytes(int bits) { return kPanelWidth * kChunkDepth * bits / 8; }

struct FieldPlace {
  int word_at;  // Bytes into the plane.
  int shift;
};

// A plane of single bits is half a row: its two halves of the columns share words.
[[gnu::always_inline]] constexpr FieldPlace field_place(int bits, int column, int depth) {
  constexpr int kHalf = kPanelWidth / 2;
  const int lane = depth % 2 * 16 + depth / 2 % 2 * 8, position = depth / 4 * bits;
  if (bits == 1) return {column % kHalf * 4, lane + position + column / kHalf * 4};
  return {position / 8 * kWordRowBytes + column * 4, lane + position % 8};
}

// Four consecutive bytes in the order of a plane's word. Its own inverse.
constexpr std::uint32_t swap_middle_bytes(std::uint32_t word) {
  return (word & 0xff0000ff) | (word >> 8 & 0xff00) | (word & 0xff00) << 8;
}

struct RunShape {
  int depth;
  int code_bytes;
  float bias;  // Of the codes.
  DType scale_type;
  bool has_offsets;

  int scale_bytes() const { return kPanelWidth * (scale_type == DType::f32 ? 4 : 2); }
  int bytes() const { return code_bytes + scale_bytes() * (has_offsets ? 2 : 1); }
};

class CodedPanel {
 public:
  // The part of the weight's depth that one run holds.
  struct Run {
    std::int64_t group, first;
    int count;
  };

  // Takes the depth of runs with which the panel is smallest.
  explicit CodedPanel(const Weight& weight);

  Code code() const { return format_.code; }
  const RunShape& shape() const { return shape_; }
  std::int64_t runs() const { return runs_; }
  std::int64_t run_at(std::int64_t run) const { return kWordRowBytes + run * shape_.bytes(); }
  std::int64_t bytes() const { return run_at(runs_); }

  template <class Body>
  void for_each_run(const Body& body) const {
    for (std::int64_t index = 0, group = 0, first = 0; first < depth_; ++group) {
      for (const std::int64_t end = std::min(depth_, first + group_); first < end; ++index) {
        const int count = static_cast<int>(std::min<std::int64_t>(shape_.depth, end - first));
        body(index, Run{group, first, count});
        first += count;
      }
    }
  }

  // From kPanelWidth rows as the Format lays them out.
  void write(const std::byte* rows, std::byte* panel) const;
  void read_column(const std::byte* panel, int column, float* values) const;

 private:
  void write_scales(const std::byte* rows, std::byte* panel) const;

  Format format_;
  std::int64_t depth_, group_;
  RunShape shape_{};
  std::int64_t runs_ = 0;
};

}  // namespace bolide::cpu::simd
