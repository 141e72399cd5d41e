// The facts about the noise that let the sampler skip most tokens, and its independence along each of its keys.
#include "decoding/noise.h"

#include <gtest/gtest.h>

#include <functional>

namespace bolide {
namespace {

TEST(Noise, StaysUnderItsBoundAndWithinItsSpread) {
  const float least = Noise::gumbel(UINT32_MAX);
  for (int power = 0; power <= 32; ++power) {
    for (int step = -1000; step <= 1000; ++step) {
      const auto bits = static_cast<std::uint32_t>((std::int64_t{1} << power) + step);
      ASSERT_LE(Noise::gumbel(bits), Noise::bound(bits)) << bits;
      ASSERT_GE(Noise::gumbel(bits), least) << bits;
      ASSERT_LT(Noise::gumbel(bits) - least, Noise::kSpread) << bits;
    }
  }
}

TEST(Noise, IsGumbelAndUncorrelatedAlongSeedsPositionsAndTokens) {
  constexpr int kDraws = 200'000;
  constexpr double kMean = 0.5772157, kVariance = 1.6449341;
  const std::function<std::uint32_t(int)> axes[] = {
      [](int i) { return Noise(i, 7).bits(3); }, [](int i) { return Noise(0, i).bits(3); },
      [](int i) { return Noise(0, 0).bits(i); }, [](int i) { return Noise(i, kDraws - i).bits(i); }};
  for (const auto& bits_at : axes) {
    double mean = 0, variance = 0, covariance = 0, previous = 0;
    for (int i = 0; i < kDraws; ++i) {
      const double deviation = Noise::gumbel(bits_at(i)) - kMean;
      mean += deviation / kDraws;
      variance += deviation * deviation / kDraws;
      covariance += deviation * previous / kDraws;
      previous = deviation;
    }
    // About five standard errors each.
    EXPECT_NEAR(mean, 0, 0.015);
    EXPECT_NEAR(variance, kVariance, 0.04);
    EXPECT_NEAR(covariance, 0, 0.02);
  }
}

}  // namespace
}  // namespace bolide
