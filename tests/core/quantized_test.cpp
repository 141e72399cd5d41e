#include "core/quantized.h"

#include <gtest/gtest.h>

#include <span>

#include "core/twelve_bits.h"
#include "support/random_weights.h"

namespace bolide::test {
namespace {

TEST(Dequantized, ScalesAndShiftsEachGroup) {
  const struct {
    std::int8_t codes[8] = {-8, 7, 1, 0, 3};
    float scales[3] = {0.5, -2, 4}, offsets[3] = {1, 0.25, -12};
  } row;
  const auto bytes = std::as_bytes(std::span(&row, 1));
  const WeightPtr weight =
      weight_of_bytes("w", DType::bf16, {1, 5}, {bytes.begin(), bytes.end()}, Format{Code::int4, 2, true});
  EXPECT_EQ(values_of(weight), (std::vector<float>{-3, 4.5, -1.75, 0.25, 0}));

  const WeightPtr plain = dequantized(weight);
  EXPECT_EQ(plain->dtype(), DType::bf16);
  EXPECT_FALSE(plain->format());
  EXPECT_EQ(values_of(plain), values_of(weight));
  EXPECT_EQ(dequantized(plain), plain);
}

TEST(CommonFormat, KeepsEveryValueOfBoth) {
  const Format formats[] = {{Code::int2, 16, true}, {Code::int4, 128}, {Code::int6, 48}, {Code::int8, 0, true},
                            {Code::int8, 0},        {Code::fp8, 0},    {Code::fp8, 384}, {Code::fp4, 32}};
  Random random(1);
  for (const Format& own : formats) {
    const WeightPtr weight = random_codes(random, "w", DType::f32, 3, 601, own, 1);
    EXPECT_EQ(common_format(own, own), own);
    EXPECT_EQ(widened(weight, own), weight);
    for (const Format& other : formats) {
      const std::optional<Format> common = common_format(own, other);
      ASSERT_EQ(common.has_value(), own.code == other.code || (is_integer(own.code) && is_integer(other.code)));
      if (!common) continue;
      EXPECT_GE(bits_of(common->code), bits_of(own.code));
      EXPECT_EQ(values_of(widened(weight, *common)), values_of(weight))
          << to_string(own) << " as " << to_string(*common);
    }
  }
}

TEST(Format, HasAName) {
  EXPECT_EQ(to_string(Format{Code::int4, 128, true}), "int4/128+offsets");
  EXPECT_EQ(to_string(Format{Code::fp8}), "fp8");
}

// Every `spacing`-th value of the first `sparse_rows` is zero.
bool pays(int columns, DType dtype, int sparse_rows = 0, int spacing = 1) {
  constexpr int kRows = 320;
  std::vector<float> values = Random(1).normals(kRows * columns, 0.02f);
  for (int i = 0; i < sparse_rows * columns; i += spacing) values[i] = 0;
  return twelve_bits_pay(*converted(weight_from("w", {kRows, columns}, values), dtype));
}

TEST(TwelveBits, PayForDenseBfloat16Weights) {
  EXPECT_TRUE(pays(1024, DType::bf16));
  EXPECT_TRUE(pays(576, DType::bf16));
  EXPECT_TRUE(pays(1024, DType::bf16, 20, 2)) << "a few sparse rows";
  EXPECT_TRUE(pays(1024, DType::bf16, 320, 1000)) << "a few zeros in each row";
}

TEST(TwelveBits, DoNotPayOtherwise) {
  EXPECT_FALSE(pays(1024, DType::bf16, 320, 2)) << "sparse";
  EXPECT_FALSE(pays(136, DType::bf16)) << "much of the last run is empty";
  EXPECT_FALSE(pays(1024, DType::f16));
  Random random(1);
  EXPECT_FALSE(twelve_bits_pay(*random_codes(random, "w", DType::bf16, 32, 256, {}, 1)));
}

}  // namespace
}  // namespace bolide::test
