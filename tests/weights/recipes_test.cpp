#include "weights/recipes.h"

#include <atomic>
#include <cmath>
#include <numeric>
#include <set>
#include <thread>

#include "weights/checkpoint.h"
#include "weights/fixtures.h"

namespace bolide::test {
namespace {

WeightPtr random_weight(const std::string& name, const std::vector<std::int64_t>& shape, DType dtype = DType::f32) {
  const ModelFolder folder(fmt::format(R"({{"dtype": "{}", "initializer_range": 0.05}})", name_of(dtype)));
  return Checkpoint::random(folder.path()).weight(name, shape);
}

std::pair<double, double> mean_and_deviation(const std::vector<float>& values) {
  const double count = values.size(), mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  return {mean, std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count - mean * mean)};
}

TEST(RandomWeights, AreNormalAndNeverZero) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const auto& [weight, expected_mean] : {std::pair(random_weight("linear.weight", {300, 1100}, dtype), 0),
                                                {random_weight("linear.bias", {9000}, dtype), 0},
                                                {random_weight("norm.weight", {9000}, dtype), 1}}) {
      const std::vector<float> values = floats_of(weight);
      const auto [mean, deviation] = mean_and_deviation(values);
      EXPECT_EQ(weight->dtype(), dtype);
      EXPECT_NEAR(mean, expected_mean, 0.003);
      EXPECT_NEAR(deviation, 0.05, 0.003);
      EXPECT_EQ(std::ranges::count(values, 0), 0);
    }
  }
}

TEST(RandomWeights, DependOnlyOnNameAndPlace) {
  const WeightPtr weight = random_weight("a", {2000, 600});
  EXPECT_TRUE(same_values(*weight, *random_weight("a", {2000, 600})));
  EXPECT_TRUE(same_values(*weight, *join_rows("a", {{weight, 0, 7}, {weight, 7, 1993}})));
  EXPECT_FALSE(same_values(*weight, *random_weight("b", {2000, 600})));
  EXPECT_FALSE(same_values(*weight, *join_rows("a", {{weight, 0, 1999}, {weight, 0, 1}})));

  const std::vector<float> values = floats_of(weight);
  std::set<std::pair<float, float>> rows;
  for (int row = 0; row < 2000; ++row) rows.emplace(values[row * 600], values[row * 600 + 599]);
  EXPECT_EQ(rows.size(), 2000);
  EXPECT_TRUE(fails(ErrorCode::unsupported, "[16777216, 16777216]", [] { random_weight("a", {1 << 24, 1 << 24}); }));
}

class CountedReads final : public Weight {
 public:
  explicit CountedReads(const WeightPtr& source)
      : Weight("counted", source->dtype(), source->shape()), source_(source) {}
  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    rows_read += row_count;
    source_->read(first_row, row_count, out);
  }

  mutable std::atomic<std::int64_t> rows_read = 0;

 private:
  WeightPtr source_;
};

TEST(Transposed, ReadsItsSourceOnceAPassForAllThreads) {
  constexpr int kIn = 77, kOut = 200, kPiece = 40;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const WeightPtr stored = random_weight("w", {kIn, kOut}, dtype);
    const auto source = std::make_shared<CountedReads>(stored);
    const WeightPtr weight = converted(transposed(source), DType::f32);
    ASSERT_THAT(weight->shape(), testing::ElementsAre(kOut, kIn));

    const std::vector<float> expected = floats_of(stored);
    for (const int pass : {1, 2}) {
      std::vector<float> found(kOut * kIn);
      std::vector<std::jthread> threads;
      for (int row = 0; row < kOut; row += kPiece) {
        threads.emplace_back([&, row] { weight->read(row, kPiece, reinterpret_cast<std::byte*>(&found[row * kIn])); });
      }
      threads.clear();
      for (int i = 0; i < kOut * kIn; ++i) ASSERT_EQ(found[i], expected[i % kIn * kOut + i / kIn]);
      EXPECT_EQ(source->rows_read, pass * kIn);
    }
  }
}

}  // namespace
}  // namespace bolide::test
