// The Sample op against an oracle that sorts. Tests are named sample_CASE.f32_DEVICE.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/devices.h"
#include "compiler/compile.h"
#include "ops/rows.h"
#include "runtime/runner.h"
#include "support/random.h"

namespace bolide::test {
namespace {

using Logits = std::vector<float>;

constexpr int kMostRows = 300;

// Samples from fixed rows of logits: token i stands for row i.
class Sampler {
 public:
  Sampler(Device& device, const std::vector<Logits>& rows)
      : runner_(device, compile(graph_of(rows), device.target(), {kMostRows, kMostRows, kMostRows, kMostRows}), 1) {}

  // Choice i is made from the logits of `tokens[i]`, in slot i.
  std::vector<Chosen> choose(const std::vector<std::int32_t>& tokens, const std::vector<Choice>& choices) {
    StepPlan plan{.choices = choices};
    for (int i = 0; i < std::ssize(tokens); ++i) {
      plan.choices[i].row = plan.add({.slot = i}, {&tokens[i], 1}, std::vector{0});
    }
    runner_.submit(plan);
    const StepOutcome outcome = runner_.wait();
    return {outcome.chosen.begin(), outcome.chosen.end()};
  }

  std::vector<Chosen> choose_from(int token, const std::vector<Choice>& choices) {
    return choose(std::vector(choices.size(), token), choices);
  }

 private:
  static Graph graph_of(const std::vector<Logits>& rows) {
    Logits table;
    for (const Logits& row : rows) table.insert(table.end(), row.begin(), row.end());
    Graph graph;
    const ValueId tokens = graph.add(Expand(), {}, "expand")[Expand::tokens];
    const ValueId weight = graph.constant(weight_from("table", {std::ssize(rows), std::ssize(rows[0])}, table));
    graph.add(Sample(), graph.add(SelectOutputs(), graph.add(Embed(DType::f32), {tokens, weight}, "rows"), "logits"),
              "sample");
    return graph;
  }

  Runner runner_;
};

std::vector<int> likeliest_first(const Logits& logits) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return logits[a] > logits[b]; });
  return order;
}

std::vector<double> distribution(const Logits& logits, const Choice& choice) {
  std::vector<int> order = likeliest_first(logits);
  if (choice.top_k > 0 && choice.top_k < std::ssize(order)) order.resize(choice.top_k);
  const auto weight = [&](int token) {
    return std::exp((double{logits[token]} - logits[order[0]]) / choice.temperature);
  };
  double total = 0, kept = 0;
  for (const int token : order) total += weight(token);
  std::vector<double> shares(logits.size());
  for (const int token : order) {
    kept += shares[token] = weight(token);
    if (choice.top_p < 1 && kept >= choice.top_p * total) break;
  }
  for (double& share : shares) share /= kept;
  return shares;
}

// Up to 30 likely tokens, at random places in a long tail.
Logits peaked_logits(int vocabulary, Random& random) {
  Logits logits = random.normals(vocabulary, 1, -14);
  for (int i = 0; i < std::min(vocabulary, 30); ++i) logits[i] = random.normal();
  random.shuffle(logits);
  return logits;
}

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

void expect_distribution(const std::vector<int>& counts, const std::vector<double>& shares) {
  constexpr double kLeastExpected = 10;
  const double draws = std::accumulate(counts.begin(), counts.end(), 0);
  double chi_square = 0, classes = 1, rare_count = 0, rare_expected = 0;
  for (std::size_t token = 0; token < counts.size(); ++token) {
    const double expected = shares[token] * draws;
    if (expected == 0 ? counts[token] > 0 : counts[token] == 0 && expected > 15) {
      FAIL() << fmt::format("token {} was drawn {} times, expected {:.3g}", token, counts[token], expected);
    }
    if (expected < kLeastExpected) {
      rare_count += counts[token];
      rare_expected += expected;
    } else {
      chi_square += std::pow(counts[token] - expected, 2) / expected;
      ++classes;
    }
  }
  chi_square += std::pow(rare_count - rare_expected, 2) / std::max(rare_expected, kLeastExpected);
  EXPECT_LT(chi_square, classes + 6 * std::sqrt(2 * classes));
}

void draws(Device& device, int vocabulary) {
  Random random(4);
  Logits logits = peaked_logits(vocabulary, random);
  logits[likeliest_first(logits)[1]] = -INFINITY;
  Sampler sampler(device, {logits});
  const Choice settings[] = {{.temperature = 0.8f, .top_p = 0.7f},
                             {.temperature = 100, .top_k = 3},
                             {.temperature = 1},
                             {.temperature = 1.5f, .top_p = 0.8f, .top_k = 12},
                             {.temperature = 0.4f, .top_k = vocabulary + 1},
                             {.temperature = 3, .top_k = 40}};
  const bool is_large = vocabulary > 10'000;
  for (const Choice& setting : std::span(settings).first(is_large ? 3 : std::size(settings))) {
    SCOPED_TRACE(fmt::format("temperature {}, top_p {}, top_k {}", setting.temperature, setting.top_p, setting.top_k));
    std::vector<int> counts(vocabulary);
    for (int step = 0; step < (is_large ? 1 : 20); ++step) {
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

[[maybe_unused]] const bool sample_registered = [] {
  const std::pair<const char*, void (*)(Device&, int)> tests[] = {
      {"greedy", greedy}, {"nearly_greedy", nearly_greedy}, {"logprobs", logprobs}, {"draws", draws},
      {"seeds", seeds},   {"not_finite", not_finite}};
  for (const auto& [name, test] : tests) {
    for (const int vocabulary : {5, 1001, 150'000}) {
      // Every CPU device samples with the same code.
      for (const std::string device : {"portable", "cuda"}) {
        register_test(fmt::format("sample_{}_vocabulary{}", name, vocabulary), "f32_" + device, device,
                      [body = test, vocabulary](Device& opened) { body(opened, vocabulary); });
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace bolide::test
