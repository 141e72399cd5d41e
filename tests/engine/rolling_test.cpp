// Rolling windows with attention sinks. tests/parity/test_rolling.py holds their logits against a reference.
#include <gmock/gmock.h>

#include <future>

#include "engine/tiny_model.h"
#include "executor/expect_error.h"

namespace bolide {
namespace {

Request rolling_request(int prompt_length, int max_tokens, RollingWindow window, unsigned seed = 1) {
  Request request = seeded(random_tokens(prompt_length, seed), max_tokens, seed);
  request.rolling_window = window;
  request.logprobs = 0;
  return request;
}

std::vector<float> rolled_logprobs(const Output& output) {
  std::vector<float> logprobs;
  for (const ScoredToken& token : output.tokens) logprobs.push_back(token.logprob.value());
  return logprobs;
}

TEST(Rolling, OutgrowsTheContextAndTheCacheInFlatMemory) {
  const TinyModel model;
  Engine engine(model.options({.kv_cache_tokens = 320}));
  std::int64_t most_held = 0;
  const Output output = engine.generate(rolling_request(700, 1500, {.window = 128}), [&](const Output&) {
    most_held = std::max(most_held, engine.stats().kv_tokens_in_use);
    return true;
  });
  EXPECT_EQ(output.tokens.size(), 1500);
  EXPECT_EQ(output.stats.preemptions, 0);
  EXPECT_THAT(most_held, testing::AllOf(testing::Ge(128), testing::Le(320)));
  EXPECT_TRUE(comes_to_rest(engine));
}

TEST(Rolling, ChangesNothingUntilTheWindowIsFull) {
  const TinyModel model;
  Engine engine(model.options({.prefix_cache = false, .deterministic = true}));
  const auto whole = rolled_logprobs(engine.generate(rolling_request(100, 60, {})));
  const auto rolled = rolled_logprobs(engine.generate(rolling_request(100, 60, {.window = 130, .sinks = 3})));
  EXPECT_EQ(std::ranges::mismatch(whole, rolled).in1 - whole.begin(), 34);
}

TEST(Rolling, BitsDoNotDependOnTheBatchOnPrefixHitsOrOnPreemption) {
  const TinyModel model;
  std::vector<Request> requests;
  for (const RollingWindow window : {RollingWindow{128, 0}, {128, 4}, {150, 70}, {128, 64}, {}}) {
    requests.push_back(rolling_request(window.window ? 300 : 200, 200, window));
    requests.push_back(rolling_request(90, 300, window));
    requests.back().priority = static_cast<int>(requests.size());
  }
  Engine alone(model.options({.prefix_cache = false, .deterministic = true}));
  Engine crowded(model.options({.deterministic = true, .kv_cache_tokens = 1024, .max_step_tokens = 50}));
  std::vector<std::future<Output>> outputs;
  for (const Request& request : requests) {
    // Each one starts before the next, which may then outrank it.
    auto began = std::make_shared<std::promise<void>>();
    std::future<void> beginning = began->get_future();
    outputs.push_back(std::async(std::launch::async, [&, began]() mutable {
      return crowded.generate(request, [&](const Output&) {
        if (began) std::exchange(began, nullptr)->set_value();
        return true;
      });
    }));
    beginning.wait();
  }
  std::int64_t cached = 0;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Output output = outputs[i].get();
    EXPECT_EQ(rolled_logprobs(output), rolled_logprobs(alone.generate(requests[i]))) << i;
    cached += output.usage.cached_tokens;
  }
  EXPECT_GT(cached, 0);
  EXPECT_TRUE(comes_to_rest(crowded));
}

TEST(Rolling, KeepsDynamicRotaryScalingOffForAPromptOfAnyLength) {
  const TinyModel plain, dynamic(R"("rope_scaling": {"rope_type": "dynamic", "factor": 4})");
  Engine unscaled(plain.options({.deterministic = true})), engine(dynamic.options({.deterministic = true}));
  Engine fresh(dynamic.options({.deterministic = true}));
  const Request rolling = rolling_request(700, 5, {.window = 256}), whole = rolling_request(700, 5, {});
  EXPECT_EQ(rolled_logprobs(engine.generate(rolling)), rolled_logprobs(unscaled.generate(rolling)));
  EXPECT_EQ(rolled_logprobs(engine.generate(whole)), rolled_logprobs(fresh.generate(whole)));
}

TEST(Rolling, TheEnginesWindowAppliesUnlessARequestNamesItsOwn) {
  const TinyModel model;
  Engine engine(model.options({.rolling_window = 128}));
  EXPECT_EQ(engine.generate(seeded(random_tokens(600, 1), 3)).tokens.size(), 3);
  expect_error([&] { engine.generate(rolling_request(600, 3, {})); }, ErrorCode::context_overflow, {"512"});
}

TEST(Rolling, RefusesWhatItCannotDo) {
  const TinyModel model,
      windowed(R"("architectures": ["MistralForCausalLM"], "model_type": "mistral", "sliding_window": 16)");
  Engine engine(model.options());
  const auto refuse = [&](RollingWindow window, std::initializer_list<const char*> words) {
    expect_error([&] { engine.generate(rolling_request(5, 5, window)); }, ErrorCode::invalid_argument, words);
  };
  refuse({.window = 127}, {"at least 128", "127"});
  refuse({.window = 128, .sinks = -1}, {"sinks", "-1"});
  refuse({.window = 510}, {"at most 512", "510"});
  expect_error([&] { Engine(windowed.options({.rolling_window = 128})); }, ErrorCode::unsupported, {"sliding window"});
}

}  // namespace
}  // namespace bolide
