#include "core/weight.h"

#include <gtest/gtest.h>

#include <numeric>

#include "bolide/error.h"

namespace bolide {
namespace {

WeightPtr counting(std::int64_t rows, std::int64_t columns, float first) {
  std::vector<float> values(rows * columns);
  std::iota(values.begin(), values.end(), first);
  return weight_from("counting", {rows, columns}, values);
}

std::vector<float> read_rows(const Weight& weight, std::int64_t first, std::int64_t count) {
  std::vector<float> values(count * weight.columns(), -1);
  weight.read(first, count, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

TEST(JoinRows, ReadsEveryRangeOfSlicesZerosAndEmptyRuns) {
  const WeightPtr a = counting(4, 2, 10), b = counting(3, 2, 20);
  const WeightPtr joined = join_rows("joined", {{nullptr, 0, 1}, {a, 2, 2}, {b, 1, 0}, {b, 0, 3}, {a, 0, 1}});
  const std::vector<float> all = {0, 0, 14, 15, 16, 17, 20, 21, 22, 23, 24, 25, 10, 11};
  ASSERT_EQ(joined->shape(), (std::vector<std::int64_t>{7, 2}));
  for (int first = 0; first < 7; ++first) {
    for (int end = first + 1; end <= 7; ++end) {
      EXPECT_EQ(read_rows(*joined, first, end - first), std::vector(all.begin() + 2 * first, all.begin() + 2 * end));
    }
  }
}

TEST(JoinRows, RefusesRunsThatDoNotFit) {
  const WeightPtr a = counting(4, 2, 0);
  EXPECT_THROW(join_rows("past the end", {{a, 3, 2}}), Error);
  EXPECT_THROW(join_rows("wider", {{a, 0, 1}, {counting(4, 3, 0), 0, 1}}), Error);
  EXPECT_THROW(join_rows("narrower type", {{a, 0, 1}, {converted(a, DType::f16), 0, 1}}), Error);
}

TEST(Converted, RoundsRangesThatSpanSeveralPieces) {
  const WeightPtr source = counting(300, 1000, 1);
  EXPECT_EQ(converted(source, DType::f32), source);
  const std::vector<float> values = read_rows(*converted(converted(source, DType::bf16), DType::f32), 7, 290);
  EXPECT_EQ(values.front(), 7008);
  for (std::size_t i = 0; i < values.size(); ++i) ASSERT_NEAR(values[i], 7001.0 + i, (7001.0 + i) / 256);
}

}  // namespace
}  // namespace bolide
