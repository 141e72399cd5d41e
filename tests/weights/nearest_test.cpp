#include "weights/quantized/nearest.h"

#include <cstring>
#include <random>

#include "core/quantized.h"
#include "weights/fixtures.h"

namespace bolide::test {
namespace {

constexpr std::int64_t kNearestRows = 6, kNearestColumns = 333;

// Rows of many sizes; one of zeros, one all positive, and one that is full of ties.
WeightPtr awkward_rows(DType dtype) {
  std::mt19937 generator;
  std::normal_distribution<float> normal;
  std::vector<float> values;
  for (int row = 0; row < kNearestRows; ++row) {
    for (int i = 0; i < kNearestColumns; ++i) {
      const float x = normal(generator);
      const float choices[] = {
          x, 0, std::abs(x) + 1, i ? std::ldexp(static_cast<float>(i % 64 - 32), -i / 24) : 448, x * 1e-5f, x * x * x};
      values.push_back(choices[row]);
    }
  }
  return converted(weight_from("w", {kNearestRows, kNearestColumns}, values), dtype);
}

TEST(Nearest, GivesTheCodesOfTheScalarRuleAndStaysWithinAStep) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const Format format : {Format{Code::fp8}, Format{Code::fp4, 16}, Format{Code::int8}, Format{Code::int4, 32},
                                Format{Code::int4, 128, true}, Format{Code::int8, 0, true}}) {
      SCOPED_TRACE(to_string(format) + " " + std::string(name_of(dtype)));
      const std::vector<float> values = floats_of(awkward_rows(dtype));
      const WeightPtr weight = rounded_to_nearest(awkward_rows(dtype), format);
      std::vector<std::byte> row(weight->row_bytes());
      for (std::int64_t at = 0; at < std::ssize(values); ++at) {
        const std::int64_t i = at % kNearestColumns, group = format.group_of(i);
        if (i == 0) weight->read(at / kNearestColumns, 1, row.data());
        float scale = 0, offset = 0;
        std::memcpy(&scale, &row[format.scales_at(kNearestColumns) + 4 * group], 4);
        if (format.has_offsets) std::memcpy(&offset, &row[format.offsets_at(kNearestColumns) + 4 * group], 4);
        const float steps = values[at] / scale, zero = -offset / scale;
        ASSERT_NEAR(zero, std::rint(zero), 1e-4);
        const auto code = static_cast<std::uint8_t>(row[i]);
        ASSERT_EQ(code, code_of(format.code, format.has_offsets ? std::rint(steps) + zero : steps)) << at;
        if (dtype == DType::f32) {
          ASSERT_LE(std::abs(value_of(format.code, code) - zero - steps),
                    is_integer(format.code) ? 0.501f : std::max(std::abs(steps) / 4, 0.251f));
        }
      }
    }
  }
}

TEST(Nearest, KeepsANanVisible) {
  for (const Format format : {Format{Code::fp8}, Format{Code::int8}, Format{Code::int4, 128, true}}) {
    for (const float bad : {NAN, -NAN, INFINITY}) {
      const WeightPtr weight = rounded_to_nearest(weight_from("w", {1, 3}, {1, bad, -2}), format);
      EXPECT_FALSE(std::isfinite(floats_of(dequantized(weight))[1]));
    }
  }
}

TEST(Nearest, RefusesAQuantizedWeight) {
  const WeightPtr once = rounded_to_nearest(awkward_rows(DType::f32), {Code::fp8});
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, "already quantized", [&] { rounded_to_nearest(once, {Code::int8}); }));
}

}  // namespace
}  // namespace bolide::test
