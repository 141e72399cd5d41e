// The facts about the noise that let the sampler skip most tokens, and its independence along each of its keys.
#include "decoding/noise.h"

#include <gtest/gtest.h>

#include <functional>

namespace bolide {
namespace {

TEST(Noise, StaysUnderItsGroupsBound) {
  const Noise noise(5, 7);
  for (int token = 0; token < 2'000'000; ++token) {
    ASSERT_LE(noise.gumbel(token), noise.bound(token / Group::kTokens)) << token;
  }
}

TEST(Noise, IsGumbelAndUncorrelatedAlongSeedsPositionsAndTokens) {
  constexpr int kDraws = 200'000;
  constexpr double kMean = 0.5772157, kVariance = 1.6449341;
  const std::function<float(int)> axes[] = {
      [](int i) { return Noise(i, 7).gumbel(3); }, [](int i) { return Noise(0, i).gumbel(3); },
      [](int i) { return Noise(0, 0).gumbel(i); }, [](int i) { return Noise(i, kDraws - i).gumbel(i); }};
  for (const auto& noise_at : axes) {
    double mean = 0, variance = 0, covariance = 0, previous = 0;
    for (int i = 0; i < kDraws; ++i) {
      const double deviation = noise_at(i) - kMean;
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
