#include "core/dtype.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

namespace bolide {
namespace {

struct NarrowType {
  DType dtype;
  int fraction_bits, bias;

  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }
  // From the definition. The pattern of infinity gives the power of two that it replaces.
  double size_of(int bits) const {
    const int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    return std::ldexp(fraction + (exponent ? 1 << fraction_bits : 0), std::max(exponent, 1) - bias - fraction_bits);
  }
  int narrow(float value) const {
    std::uint16_t bits = 0;
    convert(&value, DType::f32, &bits, dtype, 1);
    return bits;
  }
};

constexpr NarrowType kFormats[] = {{DType::f16, 10, 15}, {DType::bf16, 7, 127}};

TEST(Convert, WidensEveryPatternExactlyAndBack) {
  std::vector<std::uint16_t> patterns(1 << 16), back(patterns.size());
  std::iota(patterns.begin(), patterns.end(), 0);
  std::vector<float> wide(patterns.size());
  for (const NarrowType& format : kFormats) {
    convert(patterns.data(), format.dtype, wide.data(), DType::f32, std::ssize(wide));
    convert(wide.data(), DType::f32, back.data(), format.dtype, std::ssize(wide));
    for (const int bits : patterns) {
      const int size = bits & 0x7fff;
      if (size > format.infinity()) {
        ASSERT_TRUE(std::isnan(wide[bits]) && (back[bits] & 0x7fff) > format.infinity()) << bits;
        continue;
      }
      ASSERT_EQ(std::abs(wide[bits]), size == format.infinity() ? INFINITY : format.size_of(size)) << bits;
      ASSERT_EQ(std::signbit(wide[bits]), bits != size) << bits;
      ASSERT_EQ(back[bits], bits);
    }
  }
}

TEST(Convert, RoundsToNearestWithTiesToEven) {
  for (const NarrowType& format : kFormats) {
    for (int low = 0; low < format.infinity(); ++low) {
      const auto middle = static_cast<float>((format.size_of(low) + format.size_of(low + 1)) / 2);
      ASSERT_EQ(format.narrow(std::nextafter(middle, 0.0f)), low);
      ASSERT_EQ(format.narrow(middle), low + low % 2);
      ASSERT_EQ(format.narrow(-std::nextafter(middle, INFINITY)), 0x8000 + low + 1);
    }
  }
}

TEST(Convert, KeepsANanWhosePayloadIsCutOff) {
  for (const NarrowType& format : kFormats) {
    for (const std::uint32_t nan : {0x7f800001u, 0x7fffffffu, 0xffffffffu}) {
      EXPECT_GT(format.narrow(std::bit_cast<float>(nan)) & 0x7fff, format.infinity());
    }
  }
}

TEST(Convert, GoesBetweenNarrowTypesAtAnyAlignment) {
  // 1.5 and 131072 in bfloat16; the second is too large for float16.
  const std::vector<unsigned char> source = {0, 0xc0, 0x3f, 0x00, 0x48};
  std::vector<unsigned char> target(5);
  convert(&source[1], DType::bf16, &target[1], DType::f16, 2);
  EXPECT_EQ(target, (std::vector<unsigned char>{0, 0x00, 0x3e, 0x00, 0x7c}));
}

}  // namespace
}  // namespace bolide
