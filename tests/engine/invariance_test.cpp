// A request's output does not depend on its batch, its chunks, prefix hits, preemption or the depth of the loop.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "engine/load.h"
#include "engine/tiny_model.h"
#include "executor/recorder.h"

namespace bolide {
namespace {

// Where batches round differently. The logits' deviation is about 1.1, and a wrong cache entry moves them by as much.
constexpr float kLogitTolerance = 0.15f;

bool are_close(const std::vector<float>& found, const std::vector<float>& expected) {
  const float tolerance = is_bit_exact() ? 0 : kLogitTolerance;
  return std::ranges::equal(found, expected, [&](float a, float b) { return std::abs(a - b) <= tolerance; });
}

// Without equal bits the samples may part, after which the logits cannot be compared.
bool is_same_run(const Record& found, const Record& expected) {
  if (found.tokens.size() != expected.tokens.size() || found.reason != FinishReason::length) return false;
  for (std::size_t i = 0; i < found.tokens.size(); ++i) {
    if (!are_close(found.logits[i], expected.logits[i])) return false;
    if (found.tokens[i] != expected.tokens[i]) return !is_bit_exact();
  }
  return !is_bit_exact() || found.logprobs == expected.logprobs;
}

// So that the scheduler has to guess when the jobs end, and guesses too soon.
constexpr Token kNeverChosen[] = {kVocabulary};

std::vector<Job> mixed_jobs() {
  std::vector<Job> jobs;
  for (const int length : {1, 15, 16, 17, 40, 64, 128, 129, 150, 40}) {
    const int index = static_cast<int>(jobs.size());
    jobs.push_back({.prompt = random_tokens(length, index % 2),
                    .max_tokens = 90,
                    .choice = {.alternatives = 0,
                               .temperature = index % 3 ? 0.9f : 0,
                               .top_p = 0.95f,
                               .top_k = 10 * index,
                               .seed = static_cast<std::uint64_t>(index)},
                    .end_tokens = kNeverChosen,
                    .scores_prompt = index % 4 == 0,
                    .reports_logits = true});
    if (index % 2 == 0) continue;
    const Rules rules{.repetition = 1.3f, .frequency = 0.2f, .ngram = 2, .top_p_factor = 0.99f};
    jobs.back().controls = std::make_shared<Controls>(Controls{.rules = rules, .prompt_length = length});
    if (index == 5) jobs.back().on_logits = [](auto tokens, auto logits) { logits[tokens.size()] += 3; };
  }
  return jobs;
}

struct Variant {
  const char* name;
  const char* config_fields;
  bool grows = true;  // Whether some layer keeps all of its pages.
};

class Invariance : public testing::TestWithParam<Variant> {};

INSTANTIATE_TEST_SUITE_P(
    , Invariance,
    testing::Values(Variant{"dense", ""},
                    Variant{"windowed",
                            R"("architectures": ["MistralForCausalLM"], "model_type": "mistral", "sliding_window": 16)",
                            /*grows=*/false},
                    Variant{"partly_windowed", R"("architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2",
                                                  "use_sliding_window": true, "sliding_window": 16,
                                                  "layer_types": ["sliding_attention", "full_attention"])"},
                    Variant{"learned_positions", R"("architectures": ["GPT2LMHeadModel"], "model_type": "gpt2",
                                                    "n_embd": 128, "n_head": 2, "n_layer": 2, "n_positions": 512,
                                                    "n_inner": 128)"}),
    [](const auto& info) { return info.param.name; });

TEST_P(Invariance, HoldsForAnyLimitsAtEitherDepth) {
  const TinyModel model(GetParam().config_fields);
  std::vector<Record> alone;
  {
    const LoadedModel loaded = load(model.options());
    Recorder recorder(*loaded.runner, {.share_prefixes = false});
    for (Job& job : mixed_jobs()) alone.push_back(recorder.run(std::move(job)));
  }

  std::int64_t preemptions = 0, cached_tokens = 0;
  for (const EngineOptions& limits :
       {EngineOptions{.kv_cache_tokens = 256, .max_step_tokens = 3},
        EngineOptions{.kv_cache_tokens = 384, .max_step_tokens = 37},
        EngineOptions{.kv_cache_tokens = 512, .max_step_tokens = 100, .max_sequences = 4}, EngineOptions{}}) {
    const LoadedModel loaded = load(model.options(limits));
    for (const int depth : {1, 2}) {
      Recorder recorder(*loaded.runner, {.depth = depth, .host_cache_bytes = (depth - 1) << 20});
      recorder.submit_together(mixed_jobs());
      for (RequestId id = 0; id < alone.size(); ++id) {
        EXPECT_TRUE(is_same_run(recorder.wait(id), alone[id]))
            << "job " << id << " at depth " << depth << " in steps of " << loaded.memory.max_step_tokens;
        cached_tokens += recorder.wait(id).cached_tokens;
      }
      EXPECT_EQ(recorder.executor.stats().kv_tokens_in_use, 0);
      preemptions += recorder.executor.stats().preemptions;
    }
  }
  EXPECT_TRUE(preemptions > 0 || !GetParam().grows);
  EXPECT_GT(cached_tokens, 0);
}

Output first_logits(Engine& engine, const std::vector<Token>& prompt) {
  return engine.generate({.prompt = prompt, .max_tokens = 1, .logits = true});
}

TEST_P(Invariance, HoldsOnAFullCacheHit) {
  const TinyModel model(GetParam().config_fields);
  Engine engine(model.options());
  for (const int length : {15, 16, 17, 40, 64, 65, 200}) {
    const Output cold = first_logits(engine, random_tokens(length, length));
    const Output warm = first_logits(engine, random_tokens(length, length));
    EXPECT_TRUE(are_close(warm.tokens[0].logits, cold.tokens[0].logits)) << length;
    EXPECT_EQ(cold.usage.cached_tokens, 0);
    EXPECT_THAT(warm.usage.cached_tokens, testing::AllOf(testing::Ge((length - 1) / 64 * 64), testing::Lt(length)));
  }
}

TEST_P(Invariance, GeneratedTokensHaveTheLogitsOfTheSameTokensInAPrompt) {
  const TinyModel model(GetParam().config_fields);
  Engine engine(model.options());
  std::vector<Token> tokens = random_tokens(30, 5);
  Request request = seeded(tokens, 120);
  request.logits = true;
  const Output generated = engine.generate(request);
  for (const ScoredToken& token : generated.tokens) tokens.push_back(token.id);
  const Output forced = engine.generate({.prompt = tokens, .max_tokens = 0, .logits = true, .echo = true});
  for (int i = 0; i < 120; ++i) ASSERT_TRUE(are_close(forced.prompt[30 + i].logits, generated.tokens[i].logits)) << i;
}

TEST(DynamicRope, SharesPagesOnlyWhereThePromptLengthDoesNotMatter) {
  const TinyModel model(R"("max_position_embeddings": 128, "rope_scaling": {"rope_type": "dynamic", "factor": 4})");
  Engine cached(model.options()), cold(model.options({.prefix_cache = false}));
  const std::pair<int, bool> lengths_and_hits[] = {{100, false}, {120, true}, {200, false}, {300, false}, {200, true}};
  for (const auto& [length, hits] : lengths_and_hits) {
    const Output output = first_logits(cached, random_tokens(length, 1));
    const Output expected = first_logits(cold, random_tokens(length, 1));
    EXPECT_EQ(output.usage.cached_tokens > 0, hits) << length;
    EXPECT_EQ(expected.usage.cached_tokens, 0);
    EXPECT_TRUE(are_close(output.tokens[0].logits, expected.tokens[0].logits)) << length;
  }
}

}  // namespace
}  // namespace bolide
