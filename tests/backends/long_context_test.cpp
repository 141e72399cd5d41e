// Attention over the longest contexts. Queries, keys and values are rows of tables, so the exact result follows from
// how often each token has come.
//
// A needle, early or late, weighs about as much as all the hay together, so its weight is far beyond the range of E4M3
// from the hay's. The hay's values lean one way, so sums that keep too few bits stop growing.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "backends/devices.h"
#include "support/compare.h"
#include "support/random_graph.h"

namespace bolide::test {
namespace {

constexpr int kHeadSize = 128, kTokens = RandomGraph::kVocabulary, kLastRows = 16;
constexpr int kEarlyNeedle = 0, kLateNeedle = 1, kFirstHay = 2;
// Head 0 looks for the early needle, 1 for the late one, and the others for neither.
constexpr AttentionShape kShape{4, 1, kHeadSize};

struct Haystack {
  // All numbers have three significant bits or fewer, so no type rounds them.
  Haystack(int length, DType dtype, DType activations, std::optional<CacheCoding> coding)
      : builder(dtype, activations) {
    Random random(1);
    const auto table = [&](int width, std::vector<float>& kept, auto element) {
      builder.edit_row = [&](std::span<float> row, int token) {
        for (int i = 0; i < width; ++i) kept.push_back(row[i] = element(token, i));
      };
      return builder.input(width);
    };
    const auto small = [&] { return static_cast<float>(random.below(15) - 7) / 8; };
    const ValueId query = table(kShape.heads * kHeadSize, queries, [&](int, int i) {
      return i % kHeadSize >= kFirstHay ? small() / 4 : i % kHeadSize == i / kHeadSize ? 7.f : 0.f;
    });
    const ValueId key = table(kHeadSize, keys, [&](int token, int i) {
      return i >= kFirstHay ? small() : i == token ? 8.f : 0.f;
    });
    const ValueId value = table(kHeadSize, values, [&](int token, int) {
      return token < kFirstHay ? 4 * small() : static_cast<float>(1 + random.below(7)) / 4;
    });
    scale = std::log(static_cast<float>(length)) / 56;
    builder.keep(builder.outputs_of(builder.attend(query, key, value, {.shape = kShape, .coding = coding}, scale)));
  }

  void add_exact(int token, const std::vector<int>& counts, std::vector<float>& out) const {
    for (int head = 0; head < kShape.heads; ++head) {
      std::vector<double> sums(kHeadSize);
      double total = 0;
      for (int other = 0; other < kTokens; ++other) {
        double score = 0;
        for (int i = 0; i < kHeadSize; ++i)
          score += queries[(token * kShape.heads + head) * kHeadSize + i] * keys[other * kHeadSize + i];
        const double weight = counts[other] * std::exp(scale * score);
        total += weight;
        for (int i = 0; i < kHeadSize; ++i) sums[i] += weight * values[other * kHeadSize + i];
      }
      for (const double sum : sums) out.push_back(static_cast<float>(sum / total));
    }
  }

  RandomGraph builder;
  std::vector<float> queries, keys, values;
  float scale;
};

void check_long_context(int length, std::optional<CacheCoding> coding, bool deterministic, Device& device) {
  const int chunk = length / 16;
  Scenario scenario{.token = [=](RowId row) {
    return row.position == 5                    ? kEarlyNeedle
           : row.position == length - chunk / 3 ? kLateNeedle
                                                : kFirstHay + random_token(row) % (kTokens - kFirstHay);
  }};
  // Long chunks, a short one, and a decoded row.
  for (int i = 0; i < 15; ++i) scenario.steps.push_back({{0, chunk, kLastRows}});
  for (const int rows : {chunk - kLastRows - 1, kLastRows}) scenario.steps.push_back({{0, rows, kLastRows}});
  scenario.steps.push_back({{0, 1}});

  const Haystack haystack(length, DType::bf16, device.target().float32_activations ? DType::f32 : DType::bf16, coding);
  const Trace trace = run(device, haystack.builder.graph, scenario, {.deterministic = deterministic});
  std::vector<int> counts(kTokens);
  int counted = 0;
  for (const std::vector<Matrix>& results : trace.steps) {
    const Matrix& got = results.front();
    Matrix wanted{.width = got.width};
    for (const RowId row : got.rows) {
      while (counted <= row.position) ++counts[scenario.token({0, counted++})];
      haystack.add_exact(scenario.token(row), counts, wanted.values);
    }
    // Losing the hay or the needle makes an error of 0.3 or more.
    EXPECT_EQ(mismatch(got, wanted, 0.03), "") << "up to position " << counted;
  }
  EXPECT_EQ(counted, length);
}

[[maybe_unused]] const bool long_context_registered = [] {
  const std::pair<const char*, std::optional<CacheCoding>> caches[] = {{"floats", std::nullopt},
                                                                       {"fp8", CacheCoding{Code::fp8, 0.25f, 0.125f}}};
  for (const auto& [label, coding] : caches) {
    const auto add = [&](const std::string& device, int length, bool deterministic) {
      register_test(fmt::format("needles_in_{}_{}{}", length, label, deterministic ? "_deterministic" : ""),
                    "bf16_" + device, device, std::bind_front(check_long_context, length, coding, deterministic));
    };
    add(cpu_devices().front(), 2048, false);
    for (const bool deterministic : {false, true}) add("cuda", 131072, deterministic);
  }
  return true;
}();

}  // namespace
}  // namespace bolide::test
