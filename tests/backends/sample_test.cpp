// The Sample op against an oracle that sorts.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "backends/sampling.h"

namespace bolide::test {
namespace {

void greedy(Device& device, int vocabulary) {
  Random random(1);
  std::vector<Logits> rows;
  for (int i = 0; i < 6; ++i) rows.push_back(random.normals(vocabulary, 3));
  rows[1].front() = rows[2].back() = 20;
  rows[3][vocabulary / 3] = rows[3][vocabulary / 2] = rows[3].back() = 20;
  rows[4].assign(vocabulary, -7);
  std::fill(rows[5].begin(), rows[5].end() - 2, -INFINITY);
  Sampler sampler(device, rows);
  for (const int count : {1, 2, 7, 33, 129, kMostRows}) {
    std::vector<std::int32_t> tokens;
    for (int i = 0; i < count; ++i) tokens.push_back((i + count) % 6);
    const std::vector<Chosen> chosen = sampler.choose(tokens, std::vector<Choice>(count));
    for (int i = 0; i < count; ++i) {
      const Logits& logits = rows[tokens[i]];
      ASSERT_EQ(chosen[i].token, std::ranges::max_element(logits) - logits.begin()) << "row " << i << " of " << count;
    }
  }
}

void nearly_greedy(Device& device, int vocabulary) {
  Random random(2);
  const Logits logits = peaked_logits(vocabulary, random);
  std::vector<Choice> choices;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    for (const float tiny : {1e-9f, 1e-19f, 1e-38f, 1e-45f}) {
      choices.push_back({.temperature = tiny, .seed = seed});
      choices.push_back({.temperature = tiny, .top_p = 0.9f, .top_k = 3, .seed = seed});
      choices.push_back({.temperature = 1, .top_p = tiny, .seed = seed});
    }
    choices.push_back({.temperature = 5, .top_k = 1, .seed = seed});
  }
  const std::vector<Chosen> chosen = Sampler(device, {logits}).choose_from(0, choices);
  const int best = likeliest_first(logits).front();
  for (std::size_t i = 0; i < chosen.size(); ++i) ASSERT_EQ(chosen[i].token, best) << "choice " << i;
}

void logprobs(Device& device, int vocabulary) {
  constexpr double kTolerance = 1e-4;
  Random random(3);
  Logits logits = random.normals(vocabulary, 3, 40);
  logits[1] = logits.back() = 55;
  logits[2] = -300;
  const std::vector<int> order = likeliest_first(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  const auto logprob = [&](int token) { return logits[token] - std::log(total); };

  // Log-probabilities are the model's own, whatever the settings.
  const std::vector<Choice> choices = {{.alternatives = 0},
                                       {.alternatives = kMaxAlternatives},
                                       {.given = 0, .alternatives = 1},
                                       {.given = 2, .alternatives = 0},
                                       {.given = vocabulary - 1, .alternatives = 5, .temperature = 1},
                                       {.alternatives = 5, .temperature = 0.3f, .top_p = 0.5f, .top_k = 2}};
  const std::vector<Chosen> chosen = Sampler(device, {logits}).choose_from(0, choices);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    SCOPED_TRACE(fmt::format("choice {}", i));
    ASSERT_TRUE(chosen[i].token >= 0 && chosen[i].token < vocabulary) << chosen[i].token;
    ASSERT_TRUE(choices[i].given < 0 || chosen[i].token == choices[i].given) << chosen[i].token;
    ASSERT_NEAR(chosen[i].logprob, logprob(chosen[i].token), kTolerance);
    for (int rank = 0; rank < std::min(choices[i].alternatives, vocabulary); ++rank) {
      ASSERT_EQ(chosen[i].alternatives[rank].token, order[rank]) << "rank " << rank;
      ASSERT_NEAR(chosen[i].alternatives[rank].logprob, logprob(order[rank]), kTolerance) << "rank " << rank;
    }
  }
}

constexpr Choice kSettings[] = {{.temperature = 0.8f, .top_p = 0.7f},
                                {.temperature = 100, .top_k = 3},
                                {.temperature = 1},
                                {.temperature = 1.5f, .top_p = 0.8f, .top_k = 12},
                                {.temperature = 0.4f, .top_k = 200'000},
                                {.temperature = 3, .top_k = 40},
                                {.temperature = 1.2f, .min_p = 0.2f},
                                {.temperature = 0.9f, .typical_p = 0.4f},
                                {.temperature = 2, .top_p = 0.9f, .top_k = 25, .min_p = 0.3f, .typical_p = 0.7f},
                                {.temperature = 4, .top_p = 0.05f},
                                {.temperature = 5, .top_k = 3000}};

// Not just the distribution is defined, but each token, however the search goes and whatever the size of the team.
void exact_draws(Device& device, int vocabulary) {
  Random random(7);
  const std::vector rows = {peaked_logits(vocabulary, random), random.normals(vocabulary, 1, -100)};
  Sampler sampler(device, rows);
  for (const int row : {0, 1}) {
    for (const Choice& setting : kSettings) {
      SCOPED_TRACE(fmt::format("row {}, setting {}", row, &setting - kSettings));
      const std::vector<double> shares = distribution(rows[row], setting);
      std::vector choices(vocabulary > 10'000 && !device.is_asynchronous() ? 6 : 140, setting);
      for (Choice& choice : choices) choice.seed = random.bits();
      const std::vector<Chosen> together = sampler.choose_from(row, choices);
      for (int i = 0; i < std::ssize(choices); i += vocabulary > 10'000 ? 1 + i / 4 : 1) {
        ASSERT_EQ(together[i].token, noisy_argmax(shares, choices[i])) << "choice " << i;
        ASSERT_EQ(sampler.choose_from(row, {choices[i]})[0].token, together[i].token) << "choice " << i << " alone";
      }
    }
  }
}

void draws(Device& device, int vocabulary) {
  Random random(4);
  Logits logits = peaked_logits(vocabulary, random);
  logits[likeliest_first(logits)[1]] = -INFINITY;
  Sampler sampler(device, {logits});
  const bool is_slow = vocabulary > 10'000 && !device.is_asynchronous();
  for (const Choice& setting : std::span(kSettings).first(is_slow ? 3 : std::size(kSettings))) {
    SCOPED_TRACE(fmt::format("setting {}", &setting - kSettings));
    std::vector<int> counts(vocabulary);
    for (int step = 0; step < (is_slow ? 1 : 20); ++step) {
      std::vector choices(kMostRows, setting);
      for (int i = 0; i < kMostRows; ++i) {
        choices[i].position = i;
        choices[i].seed = step;
      }
      for (const Chosen& chosen : sampler.choose_from(0, choices)) ++counts.at(chosen.token);
    }
    expect_distribution(counts, distribution(logits, setting));
  }
}

void seeds(Device& device, int vocabulary) {
  Random random(5);
  Sampler sampler(device, {peaked_logits(vocabulary, random)});
  std::vector<Choice> choices;
  for (std::uint64_t i = 0; i < 140; ++i) choices.push_back({.temperature = 1, .top_p = 0.95f, .seed = i << 40});
  const std::vector<Chosen> together = sampler.choose_from(0, choices);
  EXPECT_LT(std::ranges::count(together, together[0].token, &Chosen::token), std::ssize(together));
  for (int i = 0; i < std::ssize(choices); i += 13) {
    ASSERT_EQ(sampler.choose_from(0, {choices[i]})[0].token, together[i].token) << "choice " << i << " alone";
  }
}

void not_finite(Device& device, int vocabulary) {
  Random random(6);
  std::vector rows(6, random.normals(vocabulary, 1));
  rows[0][3] = rows[4][4] = 100;
  rows[1].front() = rows[2].back() = NAN;
  rows[3][vocabulary / 2] = INFINITY;
  rows[5].assign(vocabulary, -INFINITY);
  Sampler sampler(device, rows);
  const auto tokens_chosen = [&](const std::vector<std::int32_t>& tokens, const Choice& setting) {
    std::vector choices(tokens.size(), setting);
    for (int i = 0; i < std::ssize(choices); ++i) choices[i].slot = i;
    std::vector<int> found;
    for (const Chosen& chosen : sampler.choose(tokens, choices)) found.push_back(chosen.token);
    return found;
  };
  constexpr int kBad = Chosen::kNotFinite;
  for (const Choice& setting : {Choice{}, Choice{.alternatives = 2, .temperature = 1, .top_p = 0.9f, .top_k = 3}}) {
    ASSERT_EQ(tokens_chosen({0, 1, 2, 3, 4, 5}, setting), (std::vector{3, kBad, kBad, kBad, 4, kBad}));
    // A slot that failed goes on with token 0.
    ASSERT_EQ(tokens_chosen(std::vector(6, kNewestToken), setting), (std::vector{kBad, 3, 3, 3, 4, 3}));
  }
}

[[maybe_unused]] const bool sample_registered = register_sample_tests({{"greedy", greedy},
                                                                       {"nearly_greedy", nearly_greedy},
                                                                       {"logprobs", logprobs},
                                                                       {"draws", draws},
                                                                       {"exact_draws", exact_draws},
                                                                       {"seeds", seeds},
                                                                       {"not_finite", not_finite}},
                                                                      {5, 1001, 150'000});

}  // namespace
}  // namespace bolide::test
