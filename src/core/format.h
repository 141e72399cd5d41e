// Quantized numbers. Every scheme that Bolide reads comes down to one Format: value = code * scale + offset, with one
// scale and offset for each group of neighbouring columns in a row.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/portable.h"

namespace bolide {

// Between readers and back ends a code takes one byte: a signed integer, or the bits of E4M3 or of E2M1.
enum class Code : std::uint8_t { int2, int3, int4, int5, int6, int8, fp4, fp8 };

BOLIDE_PORTABLE constexpr bool is_integer(Code code) { return code < Code::fp4; }

BOLIDE_PORTABLE constexpr int bits_of(Code code) {
  return code == Code::int8 || code == Code::fp8 ? 8 : code == Code::fp4 ? 4 : static_cast<int>(code) + 2;
}

// The magnitude to which a symmetric scale maps a group's largest value.
BOLIDE_PORTABLE constexpr float reach_of(Code code) {
  return code == Code::fp8 ? 448 : code == Code::fp4 ? 6 : static_cast<float>(1 << (bits_of(code) - 1)) - 0.5f;
}

BOLIDE_PORTABLE float value_of(Code code, std::uint8_t byte) {
  if (is_integer(code)) return static_cast<std::int8_t>(byte);
  const int mantissa_bits = code == Code::fp8 ? 3 : 1, sign_bit = 1 << (bits_of(code) - 1),
            bias = code == Code::fp8 ? 7 : 1;
  if (code == Code::fp8 && (byte & 0x7f) == 0x7f) return NAN;
  const int exponent = (byte & (sign_bit - 1)) >> mantissa_bits, mantissa = byte & ((1 << mantissa_bits) - 1);
  const int steps = exponent ? (mantissa | 1 << mantissa_bits) << (exponent - 1) : mantissa;
  const float magnitude = static_cast<float>(steps) / static_cast<float>(1 << (bias + mantissa_bits - 1));
  return byte & sign_bit ? -magnitude : magnitude;
}

// The nearest code, ties to even; one that is out of range saturates. Only E4M3 keeps a NaN.
BOLIDE_PORTABLE std::uint8_t code_of(Code code, float value) {
  const float reach = reach_of(code);
  if (is_integer(code)) return static_cast<std::int8_t>(fminf(fmaxf(rintf(value), -reach - 0.5f), reach - 0.5f));
  if (code == Code::fp8 && value != value) return 0x7f;
  const int mantissa_bits = code == Code::fp8 ? 3 : 1, lowest_exponent = code == Code::fp8 ? -6 : 0;
  const float magnitude = fminf(fabsf(value), reach);
  const int found = ilogbf(magnitude), exponent = found > lowest_exponent ? found : lowest_exponent;
  const int steps = static_cast<int>(rintf(ldexpf(magnitude, mantissa_bits - exponent)));
  return (((exponent - lowest_exponent) << mantissa_bits) + steps) | (copysignf(1, value) < 0) << (bits_of(code) - 1);
}

struct Format {
  BOLIDE_PORTABLE std::int64_t groups(std::int64_t columns) const { return group ? divide_up(columns, group) : 1; }
  BOLIDE_PORTABLE std::int64_t group_of(std::int64_t column) const { return group ? column / group : 0; }

  // A row is its codes, then its float32 scales, then its float32 offsets if it has any.
  BOLIDE_PORTABLE std::int64_t scales_at(std::int64_t columns) const { return round_up(columns, 4); }
  BOLIDE_PORTABLE std::int64_t offsets_at(std::int64_t columns) const {
    return scales_at(columns) + 4 * groups(columns);
  }
  BOLIDE_PORTABLE std::int64_t row_bytes(std::int64_t columns) const {
    return offsets_at(columns) + (has_offsets ? 4 * groups(columns) : 0);
  }
  bool operator==(const Format&) const = default;

  Code code = Code::int8;
  int group = 0;  // Columns that share a scale; 0 is the whole row. The last group may be short.
  bool has_offsets = false;
};

}  // namespace bolide
