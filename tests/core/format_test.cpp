#include "core/format.h"

#include <gtest/gtest.h>

#include <cmath>
#include <tuple>

namespace bolide {
namespace {

constexpr Code kIntegers[] = {Code::int2, Code::int3, Code::int4, Code::int5, Code::int6, Code::int8};

// As torch.finfo(torch.float8_e4m3fn) has them.
TEST(Fp8, HasTheLimitsOfE4m3fn) {
  EXPECT_EQ(value_of(Code::fp8, 0x7e), 448);
  EXPECT_EQ(value_of(Code::fp8, 0xfe), -448);
  EXPECT_EQ(value_of(Code::fp8, 0x08), 0.015625f);
  EXPECT_EQ(value_of(Code::fp8, 0x39) - value_of(Code::fp8, 0x38), 0.125f);
  EXPECT_TRUE(std::isnan(value_of(Code::fp8, code_of(Code::fp8, NAN))));
}

TEST(Fp8, EveryCodeHasItsValue) {
  for (int byte = 0; byte < 256; ++byte) {
    const int exponent = byte >> 3 & 15, mantissa = byte & 7;
    const float value = value_of(Code::fp8, byte);
    ASSERT_EQ(std::isnan(value), exponent == 15 && mantissa == 7) << byte;
    if (std::isnan(value)) continue;
    EXPECT_EQ(std::abs(value),
              exponent ? std::ldexp(1 + mantissa / 8.0, exponent - 7) : std::ldexp(mantissa / 8.0, -6));
    EXPECT_EQ(std::signbit(value), byte >= 128);
  }
}

TEST(Fp4, EveryCodeHasItsValue) {
  constexpr float kSizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  for (int byte = 0; byte < 16; ++byte) {
    EXPECT_EQ(std::abs(value_of(Code::fp4, byte)), kSizes[byte % 8]);
    EXPECT_EQ(std::signbit(value_of(Code::fp4, byte)), byte >= 8);
  }
}

// The two codes are neighbours.
void expect_nearest(Code code, std::uint8_t a, std::uint8_t b) {
  const float from = value_of(code, a), to = value_of(code, b), middle = (from + to) / 2;
  EXPECT_EQ(code_of(code, from), a);
  EXPECT_EQ(code_of(code, to), b);
  EXPECT_EQ(code_of(code, std::nextafter(middle, from)), a);
  EXPECT_EQ(code_of(code, std::nextafter(middle, to)), b);
  EXPECT_EQ(code_of(code, middle), a % 2 ? b : a);
}

TEST(CodeOf, TakesTheNearestAndTiesToEven) {
  for (const auto& [code, sign, largest] : {std::tuple(Code::fp8, 0x80, 0x7e), std::tuple(Code::fp4, 8, 7)}) {
    for (int byte = 0; byte < largest; ++byte) {
      expect_nearest(code, byte, byte + 1);
      expect_nearest(code, sign + byte, sign + byte + 1);
    }
  }
  for (const Code code : kIntegers) {
    const int half = 1 << (bits_of(code) - 1);
    for (int value = -half; value < half - 1; ++value) expect_nearest(code, value, value + 1);
  }
}

TEST(CodeOf, Saturates) {
  for (const float large : {465.0f, 1e30f, INFINITY}) {
    const auto rounded = [](Code code, float value) { return value_of(code, code_of(code, value)); };
    EXPECT_EQ(rounded(Code::fp8, large), 448);
    EXPECT_EQ(rounded(Code::fp8, -large), -448);
    EXPECT_EQ(rounded(Code::fp4, -large), -6);
    for (const Code code : kIntegers) {
      EXPECT_EQ(rounded(code, large), (1 << (bits_of(code) - 1)) - 1);
      EXPECT_EQ(rounded(code, -large), -(1 << (bits_of(code) - 1)));
    }
  }
}

TEST(Format, LaysOutARowWithAShortLastGroup) {
  const Format format{Code::int4, 32, true};
  EXPECT_EQ(format.groups(65), 3);
  EXPECT_EQ(format.group_of(64), 2);
  EXPECT_EQ(format.scales_at(65), 68);
  EXPECT_EQ(format.offsets_at(65), 80);
  EXPECT_EQ(format.row_bytes(65), 92);
  EXPECT_EQ(Format{Code::fp8}.row_bytes(64), 68);
}

}  // namespace
}  // namespace bolide
