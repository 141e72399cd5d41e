#include <algorithm>
#include <cmath>
#include <random>

#include "backends/cpu/cpu_backend.h"
#include "compiler/compile.h"
#include "models/registry.h"
#include "quantize/calibration.h"
#include "quantize/recipes.h"
#include "quantize/sites.h"
#include "runtime/runner.h"
#include "weights/fixtures.h"

namespace bolide::quantize {
namespace {

using testing::FloatNear;
using testing::Pointwise;

struct Family {
  const char* fields;
  int foldable_sites;  // Of the 8 in two layers.
};

class Smoothing : public testing::TestWithParam<Family> {
 protected:
  // The graph's results at the window's last token.
  std::vector<std::vector<float>> run(const Graph& graph) {
    Runner runner(*device_, compile(graph, device_->target(), {.rows = 16, .outputs = 1, .spans = 1, .pages = 1}), 1);
    StepPlan plan{.choices = {{.row = static_cast<int>(window_.size()) - 1}}, .read_results = true};
    plan.add({}, window_, Window{0});
    runner.submit(plan);
    const StepOutcome outcome = runner.wait();
    std::vector<std::vector<float>> results;
    for (const auto bytes : outcome.results) {
      const auto* values = reinterpret_cast<const float*>(bytes.data());
      results.emplace_back(values, values + bytes.size() / sizeof(float));
    }
    return results;
  }

  Graph with_constants(const std::vector<WeightPtr>& constants) const {
    Graph changed = graph_;
    for (Node& node : changed.nodes) {
      for (ValueId& input : node.inputs) {
        if (input != kNoValue && constants[input]) input = changed.constant(constants[input]);
      }
    }
    return changed;
  }

  const test::ModelFolder folder_{std::string("{") + GetParam().fields + R"(, "vocab_size": 50, "hidden_size": 48,
      "intermediate_size": 72, "num_hidden_layers": 2, "num_attention_heads": 6, "num_key_value_heads": 2,
      "head_dim": 8, "initializer_range": 0.2})"};
  const Graph graph_ = build_model(Checkpoint::random(folder_.path()), {}).graph;
  const std::vector<Site> sites_ = find_sites(graph_);
  const std::unique_ptr<Device> device_ = cpu::open_device({.threads = 1});
  const Window window_ = {7, 41, 3, 19, 7, 28, 12};
};

TEST_P(Smoothing, ScalesInputsAndLeavesTheLogitsUnchanged) {
  ASSERT_EQ(sites_.size(), 8);
  std::mt19937 random(1);
  std::lognormal_distribution<float> draw(0, 1);
  std::vector<WeightPtr> constants = constants_of(graph_);
  std::vector<std::vector<float>> scales;
  std::vector<ValueId> results = graph_.results;
  for (const Site& site : sites_) {
    if (site.sources.empty()) continue;
    std::vector<float> channels(site.channels.size());
    std::ranges::generate(channels, [&] { return draw(random); });
    std::vector<float>& columns = scales.emplace_back();
    for (const std::int64_t channel : site.channels) columns.push_back(channels[channel]);
    smooth(site, columns, constants);
    results.push_back(site.input);
  }
  EXPECT_EQ(scales.size(), GetParam().foldable_sites);

  Graph plain = graph_, smoothed = with_constants(constants);
  plain.results = smoothed.results = results;
  const auto before = run(plain);
  auto after = run(smoothed);
  for (std::size_t site = 0; site < scales.size(); ++site) {
    for (std::size_t i = 0; i < after[site + 1].size(); ++i)
      after[site + 1][i] *= scales[site][i % scales[site].size()];
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    EXPECT_THAT(after[i], Pointwise(FloatNear(1e-3), before[i])) << graph_.value(results[i]).name;
  }
}

TEST_P(Smoothing, StagesSeeWhatTheWholeModelComputes) {
  Graph whole = graph_;
  whole.results.clear();
  for (const Site& site : sites_) whole.results.push_back(site.input);
  const auto expected = run(whole);

  const Window other = {1, 2, 3, 4, 5, 6, 8, 9};
  Calibration calibration(graph_, *device_, {other, window_});
  for (std::size_t done = 0; done < sites_.size();) {
    const std::vector<Observation> seen = calibration.advance(std::span(sites_).subspan(done));
    ASSERT_EQ(seen.size(), 2);
    for (const Observation& input : seen) {
      const std::vector<float> samples = values_of(input.samples);
      const std::vector<float> of_window(samples.begin() + std::ssize(other) * input.samples->columns(), samples.end());
      EXPECT_THAT(of_window, Pointwise(FloatNear(1e-4), expected[done++]));
      EXPECT_EQ(std::ranges::max(input.magnitudes.peaks),
                std::max(std::ranges::max(samples), -std::ranges::min(samples)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Smoothing,
                         testing::Values(Family{R"("model_type": "llama", "attention_bias": true, "mlp_bias": true)",
                                                8},
                                         Family{R"("model_type": "qwen3", "tie_word_embeddings": true)", 8},
                                         Family{R"("model_type": "gpt2")", 6}));

// One weight is far out, and meets an input that is nearly silent.
TEST(Clipping, GivesUpAWeightThatMattersLittle) {
  constexpr int kWidth = 32, kTokens = 200;
  std::mt19937 random(1);
  std::normal_distribution<float> draw;
  std::vector<float> values(kWidth), inputs(kTokens * kWidth);
  std::ranges::generate(values, [&] { return draw(random); });
  std::ranges::generate(inputs, [&] { return draw(random); });
  values[0] = 20;
  for (int token = 0; token < kTokens; ++token) inputs[token * kWidth] *= 1e-3f;

  ThreadPool pool(1);
  const Format format{Code::int4, kWidth, true};
  const Grams grams = grams_of(weight_from("x", {kTokens, kWidth}, inputs), kWidth, pool);
  const std::vector<float> found = values_of(clipped(weight_from("w", {1, kWidth}, values), format, grams));
  EXPECT_LT(found[0], 17);
  EXPECT_GE(found[0], 13.9);
}

}  // namespace
}  // namespace bolide::quantize
