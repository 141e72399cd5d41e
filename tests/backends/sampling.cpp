#include "backends/sampling.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "backends/devices.h"
#include "compiler/compile.h"
#include "ops/rows.h"

namespace bolide::test {
namespace {

Graph sampling_graph(const std::vector<Logits>& rows) {
  Logits table;
  for (const Logits& row : rows) table.insert(table.end(), row.begin(), row.end());
  Graph graph;
  const ValueId tokens = graph.add(Expand(), {}, "expand")[Expand::tokens];
  const ValueId weight = graph.constant(weight_from("table", {std::ssize(rows), std::ssize(rows[0])}, table));
  graph.add(Sample(), graph.add(SelectOutputs(), graph.add(Embed(DType::f32), {tokens, weight}, "rows"), "logits"),
            "sample");
  return graph;
}

}  // namespace

Sampler::Sampler(Device& device, const std::vector<Logits>& rows)
    : runner_(device, compile(sampling_graph(rows), device.target(), {kMostRows, kMostRows, kMostRows, kMostRows}), 1) {
}

std::vector<Chosen> Sampler::choose(const Tokens& tokens, const std::vector<Choice>& choices) {
  StepPlan plan{.choices = choices};
  for (int i = 0; i < std::ssize(tokens); ++i) {
    plan.choices[i].row = plan.add({.slot = i}, {&tokens[i], 1}, std::vector{0});
  }
  runner_.submit(plan);
  const StepOutcome outcome = runner_.wait();
  return {outcome.chosen.begin(), outcome.chosen.end()};
}

Logits peaked_logits(int vocabulary, Random& random) {
  Logits logits = random.normals(vocabulary, 1, -14);
  for (int i = 0; i < std::min(vocabulary, 30); ++i) logits[i] = random.normal();
  random.shuffle(logits);
  return logits;
}

std::vector<int> likeliest_first(const Logits& logits) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return logits[a] > logits[b]; });
  return order;
}

Logits edited(Logits logits, const Controls& controls, const Tokens& history) {
  const Rules& rules = controls.rules;
  const GreenList green(rules.green_key, rules.green_steps, history.back());
  for (int token = 0; token < std::ssize(logits); ++token) logits[token] += green.holds(token) ? rules.green_bias : 0;
  for (const Edit& edit : controls.biases) logits[edit.token] += edit.bias;
  for (const int token : std::set(history.begin(), history.end())) {
    logits[token] = logits[token] < 0 ? logits[token] * rules.repetition : logits[token] / rules.repetition;
  }
  std::map<int, float> counts;
  for (std::size_t i = controls.prompt_length; i < history.size(); ++i) ++counts[history[i]];
  for (const auto& [token, count] : counts) logits[token] -= rules.presence + rules.frequency * count;

  const auto ends_with = [&](auto first, int length) {
    return length <= std::ssize(history) && std::equal(first, first + length, history.end() - length);
  };
  for (const Ban& ban : controls.bans) {
    if (std::ssize(history) < ban.until && ends_with(controls.prefixes.begin() + ban.prefix_start, ban.prefix_length)) {
      logits[ban.token] = -INFINITY;
    }
  }
  for (int last = rules.ngram - 1; rules.ngram > 0 && last < std::ssize(history); ++last) {
    if (ends_with(history.begin() + last - (rules.ngram - 1), rules.ngram - 1)) logits[history[last]] = -INFINITY;
  }
  return logits;
}

std::vector<double> distribution(const Logits& logits, const Choice& choice) {
  std::vector<int> order = likeliest_first(logits);
  const double best = logits[order[0]];
  std::erase_if(order, [&](int token) { return logits[token] == -INFINITY; });
  const auto log_weight = [&](int token) { return (logits[token] - best) / choice.temperature; };
  const auto weight = [&](int token) { return std::exp(log_weight(token)); };
  const auto total = [&] {
    return std::accumulate(order.begin(), order.end(), 0.0, [&](double sum, int token) { return sum + weight(token); });
  };
  const auto keep_mass = [&](double share) {
    const double wanted = share * total();
    std::size_t count = 0;
    for (double kept = 0; share < 1 && kept < wanted; ++count) kept += weight(order[count]);
    if (share < 1) order.resize(count);
  };
  if (choice.top_k > 0 && choice.top_k < std::ssize(order)) order.resize(choice.top_k);
  keep_mass(choice.top_p);
  std::erase_if(order, [&](int token) { return weight(token) < choice.min_p; });
  if (choice.typical_p < 1) {
    const double log_total = std::log(total());
    const auto surprise = [&](int token) { return log_total - log_weight(token); };
    double entropy = 0;
    for (const int token : order) entropy += std::exp(-surprise(token)) * surprise(token);
    std::ranges::stable_sort(order, {}, [&](int token) { return std::abs(surprise(token) - entropy); });
    keep_mass(choice.typical_p);
  }
  std::vector<double> shares(logits.size());
  const double sum = total();
  for (const int token : order) shares[token] = weight(token) / sum;
  return shares;
}

int noisy_argmax(const std::vector<double>& shares, const Choice& choice) {
  const Noise noise(choice.seed, choice.position);
  std::pair<double, int> best{-INFINITY, 0};
  for (int token = 0; token < std::ssize(shares); ++token) {
    if (shares[token] > 0) best = std::max(best, {std::log(shares[token]) + noise.gumbel(token), token});
  }
  return best.second;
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

bool register_sample_tests(std::initializer_list<std::pair<const char*, void (*)(Device&, int vocabulary)>> tests,
                           std::initializer_list<int> vocabularies) {
  for (const auto& [name, test] : tests) {
    for (const int vocabulary : vocabularies) {
      // Every CPU device samples with the same code.
      for (const std::string device : {"portable", "cuda"}) {
        register_test(fmt::format("sample_{}_vocabulary{}", name, vocabulary), "f32_" + device, device,
                      [body = test, vocabulary](Device& opened) { body(opened, vocabulary); });
      }
    }
  }
  return true;
}

}  // namespace bolide::test
