// Priorities, time limits, windows and the host cache, through the public API.
#include <gmock/gmock.h>

#include <cmath>
#include <future>

#include "backends/cpu/cpu_backend.h"
#include "engine/sizing.h"
#include "engine/tiny_model.h"
#include "executor/expect_error.h"

namespace bolide {
namespace {

constexpr const char* kEndlessWindow = R"("architectures": ["MistralForCausalLM"], "model_type": "mistral",
  "sliding_window": 16, "max_position_embeddings": 131072)";

TEST(Scheduling, RefusesBadValuesByName) {
  const TinyModel model;
  const auto refuse = [&](const EngineOptions& options, std::initializer_list<const char*> words) {
    expect_error([&] { Engine engine(model.options(options)); }, ErrorCode::invalid_argument, words);
  };
  refuse({.capacity_policy = "lru"}, {"never-evict", "lru"});
  refuse({.step_budget_ms = NAN}, {"step_budget_ms"});
  refuse({.host_cache_bytes = -1}, {"host_cache_bytes", "-1"});
  refuse({.host_cache_bytes = std::int64_t{1} << 60}, {"free memory"});
  refuse({.prefix_cache = false, .host_cache_bytes = 1}, {"prefix cache"});
  Engine engine(model.options());
  for (const double limit : {0.0, -1.0, std::nan("")}) {
    expect_error([&] { engine.generate({.prompt = "a", .time_limit = limit}); }, ErrorCode::invalid_argument,
                 {"time_limit"});
  }
}

TEST(Scheduling, ServesAPriorityAndATimeLimitBehindEndlessRequests) {
  const TinyModel model(kEndlessWindow);
  Engine engine(model.options({.max_sequences = 1}));
  std::promise<void> began;
  engine.submit(seeded("a", 130'000), [&](Output&& part) {
    if (!part.tokens.empty() && part.usage.output_tokens == std::ssize(part.tokens)) began.set_value();
  });
  began.get_future().wait();

  Request limited = seeded("b", 5), urgent = seeded("c", 5);
  limited.time_limit = 0.01;
  urgent.priority = 1;
  const Output late = engine.generate(limited);
  EXPECT_EQ(late.finish, FinishReason::timed_out);
  EXPECT_GE(late.stats.queue_seconds, 0.01);
  const Output served = engine.generate(urgent);
  EXPECT_EQ(served.tokens.size(), 5);
  EXPECT_GT(served.stats.first_token_seconds, 0);
  EXPECT_EQ(engine.stats().preemptions, 1);
}

// Two layers see 31 tokens, and rotation makes only their distances count.
TEST(Scheduling, GivesAtPosition128KWhatTheSameWindowGivesAtTheStart) {
  const TinyModel model(kEndlessWindow);
  Engine engine(model.options());
  const std::vector<Token> prompt = random_tokens(131'071, 1), end(prompt.end() - 31, prompt.end());
  const Output far = engine.generate({.prompt = prompt, .max_tokens = 1, .logits = true});
  const Output near = engine.generate({.prompt = end, .max_tokens = 1, .logits = true});
  EXPECT_THAT(far.tokens.at(0).logits, testing::Pointwise(testing::FloatNear(0.15f), near.tokens.at(0).logits));
}

TEST(Scheduling, GivesTheSameBitsFromTheHostAsFromTheDevice) {
  const TinyModel model;
  Engine engine(model.options({.host_cache_bytes = 8 << 20, .kv_cache_tokens = 512}));
  const auto run = [&](unsigned seed) {
    return engine.generate({.prompt = random_tokens(449, seed), .max_tokens = 1, .logits = true});
  };
  while (engine.stats().host_cache_bytes == 0) run(0);  // It comes from another thread.
  run(1);
  const Output resident = run(1);
  run(2);
  run(3);
  const Output restored = run(1);
  EXPECT_EQ(resident.stats.restored_tokens, 0);
  EXPECT_EQ(restored.stats.restored_tokens, 448);
  EXPECT_EQ(restored.tokens.at(0).logits, resident.tokens.at(0).logits);
}

TEST(Scheduling, GivesLayersWithAWindowLessOfTheCache) {
  const TinyModel tiny(R"("architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2", "use_sliding_window": true,
    "sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"], "max_position_embeddings": 131072)");
  const EngineOptions options{.kv_cache_tokens = 1 << 20};
  const DeviceInfo device{.kind = "cpu", .total_bytes = std::int64_t{1} << 40, .free_bytes = std::int64_t{1} << 40};
  const Layout layout = plan_layout(build_for(Checkpoint::random(tiny.options().model), cpu::target(), options),
                                    cpu::target(), device, options);
  EXPECT_EQ(layout.pages.others * 4, layout.pages.widest);
  EXPECT_EQ(layout.memory.kv_cache_bytes * 8, layout.program.cache_bytes({layout.pages.widest}) * 5);
}

}  // namespace
}  // namespace bolide
