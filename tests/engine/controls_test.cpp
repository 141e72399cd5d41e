// Penalties, bans, stop sequences, the watermark and the logits callback, through the engine.
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <latch>
#include <map>
#include <stdexcept>

#include "bolide/watermark.h"
#include "decoding/controls.h"
#include "engine/tiny_model.h"
#include "executor/expect_error.h"

namespace bolide {
namespace {

using testing::Contains;
using testing::Each;
using testing::Not;
using Ids = std::vector<Token>;

Sampling every_control() {
  return {.top_p = 0.9f,
          .seed = 1,
          .top_p_decay = TopPDecay{.factor = 0.9f, .floor = 0.2f, .reset = 7},
          .repetition_penalty = 1.4f,
          .presence_penalty = 0.5f,
          .frequency_penalty = 0.3f,
          .logit_bias = {{7, 5}, {8, 5}},
          .no_repeat_ngram_size = 2,
          .banned_sequences = {{7, 8}}};
}

class Controlled : public testing::Test {
 protected:
  Output run(const Sampling& sampling, int max_tokens = 20) {
    return engine.generate({.prompt = "Hi", .max_tokens = max_tokens, .sampling = sampling});
  }

  TinyModel model{R"("eos_token_id": [5, 9999])"};
  Engine engine{model.options({.prefix_cache = false})};
};

TEST_F(Controlled, BadValuesAreRefusedByName) {
  const std::pair<Sampling, const char*> cases[] = {{{.min_p = 1.5f}, "min_p"},
                                                    {{.typical_p = 0}, "typical_p"},
                                                    {{.top_p_decay = TopPDecay{.factor = 2}}, "factor"},
                                                    {{.top_p_decay = TopPDecay{.floor = NAN}}, "floor"},
                                                    {{.top_p_decay = TopPDecay{.reset = kVocabulary}}, "top_p_decay"},
                                                    {{.repetition_penalty = 0}, "repetition_penalty"},
                                                    {{.presence_penalty = NAN}, "presence_penalty"},
                                                    {{.frequency_penalty = INFINITY}, "frequency_penalty"},
                                                    {{.logit_bias = {{1, INFINITY}}}, "logit_bias"},
                                                    {{.logit_bias = {{kVocabulary, 1}}}, "logit_bias"},
                                                    {{.logit_bias = std::vector<TokenBias>(16385)}, "16384"},
                                                    {{.min_tokens = -1}, "min_tokens"},
                                                    {{.no_repeat_ngram_size = 129}, "no_repeat_ngram_size"},
                                                    {{.banned_sequences = {{}}}, "banned_sequences"},
                                                    {{.banned_sequences = {{1, -1}}}, "banned_sequences"},
                                                    {{.banned_words = {""}}, "banned_words"},
                                                    {{.banned_words = {"\xFF"}}, "UTF-8"},
                                                    {{.watermark = Watermark{.gamma = 1}}, "gamma"},
                                                    {{.watermark = Watermark{.delta = NAN}}, "delta"}};
  for (const auto& bad : cases) expect_error([&] { run(bad.first); }, ErrorCode::invalid_argument, {bad.second});
  for (const Ids& stop : {Ids{}, Ids{kVocabulary}}) {
    expect_error([&] { engine.generate({.prompt = "a", .stop_sequences = {stop}}); }, ErrorCode::invalid_argument,
                 {"stop sequence"});
  }
  EXPECT_EQ(engine.stats().steps, 0);
}

TEST_F(Controlled, PresenceAndFrequencyCountOnlyTheOutputAndLeaveTheLogitsAlone) {
  const Output output = engine.generate({.prompt = random_tokens(200, 1),
                                         .max_tokens = 300,
                                         .sampling = {.presence_penalty = 0.3f, .frequency_penalty = 0.125f},
                                         .ignore_eos = true,
                                         .logits = true});
  std::map<Token, float> counts;
  for (const ScoredToken& token : output.tokens) {
    std::vector<float> logits = token.logits;
    for (const auto& [id, count] : counts) logits[id] -= 0.3f + 0.125f * count;
    ASSERT_EQ(token.id, std::ranges::max_element(logits) - logits.begin());
    ++counts[token.id];
  }
  EXPECT_LT(counts.size(), output.tokens.size());
}

TEST_F(Controlled, MinTokensHoldsBackEveryEndToken) {
  for (const Token end : {5, kEos}) {
    const Output output = run({.logit_bias = {{end, 100}}, .min_tokens = 7});
    EXPECT_EQ(output.finish, FinishReason::end_of_sequence);
    EXPECT_EQ(output.tokens.size(), 8);
  }
  EXPECT_EQ(run({.logit_bias = {{5, 100}}, .min_tokens = INT64_MAX}).finish, FinishReason::length);
}

TEST_F(Controlled, BanningEverythingFailsOnlyThatRequest) {
  Sampling sampling{.no_repeat_ngram_size = 1};
  for (Token token = 3; token < kVocabulary; ++token) sampling.logit_bias.push_back({token, -INFINITY});
  expect_error([&] { run(sampling); }, ErrorCode::invalid_argument, {"bans every token", "after 3 tokens"});
  EXPECT_TRUE(comes_to_rest(engine));
  EXPECT_EQ(run(sampling, 3).tokens.size(), 3);
}

TEST_F(Controlled, RequestsWaitForRoomForTheirRecords) {
  constexpr int kRequests = 40;  // Their records take 2 MB each.
  Request request = seeded("Hi", 6);
  request.sampling.frequency_penalty = 1;
  request.sampling.logit_bias = {{7, 9}};
  request.sampling.banned_words = {"a"};
  const Ids expected = ids_of(engine.generate(request).tokens);
  // As the checkpoint's bans, which are quicker to read than words.
  std::string bans = "[97], [32, 97]";
  for (int i = 0; i < 125'000; ++i) bans += ",[97]";
  model.write("generation_config.json", R"({"bad_words_ids": [)" + bans + "]}");
  Engine crowded(model.options({.max_sequences = kRequests}));
  std::promise<void> all_queued;
  const std::shared_future<void> queued = all_queued.get_future();
  crowded.submit({.prompt = "a", .max_tokens = 1, .on_logits = [&](auto, auto) { queued.wait(); }}, [](Output&&) {});
  std::vector<Ids> outputs(kRequests);
  std::latch ended(kRequests);
  for (Ids& output : outputs) {
    crowded.submit(request, [&](Output&& part) {
      for (const ScoredToken& token : part.tokens) output.push_back(token.id);
      if (part.finish) ended.count_down();
    });
  }
  all_queued.set_value();
  ended.wait();
  EXPECT_GT(crowded.stats().preemptions, 0);
  EXPECT_THAT(outputs, Each(is_bit_exact() ? testing::Matcher<Ids>(expected) : testing::SizeIs(6)));
}

TEST(Records, GrowWithTheSequenceOnlyForNgrams) {
  RecordWriter writer;
  Controls controls{.rules = {.repetition = 2}};
  controls.ban(Ids{1, 2, 3});
  const auto bytes = [&](int length) { return writer.write(controls, Ids(length, 7), 256).size(); };
  EXPECT_EQ(bytes(100'000), bytes(10));
  controls.rules.ngram = 2;
  EXPECT_GT(bytes(100'000), 400'000);
}

TEST_F(Controlled, DefaultsComeFromTheGenerationConfig) {
  model.write("generation_config.json",
              R"({"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "min_length": 9, "do_sample": true,
                               "min_p": 0.2, "typical_p": 0.8, "top_k": 0, "begin_suppress_tokens": [6],
                               "suppress_tokens": [7, 9999], "bad_words_ids": [[5], [6, 6]], "stop_strings": "xx"})");
  Engine configured(model.options());
  Request request{.prompt = "Hi", .max_tokens = 20, .sampling = {.seed = 1, .logit_bias = {{5, 50}, {6, 40}, {7, 60}}}};
  const Ids tokens = ids_of(configured.generate(request).tokens);
  ASSERT_EQ(tokens.size(), 7);
  EXPECT_THAT(tokens, Not(Contains(7)));
  EXPECT_THAT(Ids({tokens[0], tokens[2]}), Each(Not(6)));
  EXPECT_EQ(tokens[1], 6);

  request.sampling = {.seed = 1};
  const Sampling spelled{.seed = 1,
                         .min_p = 0.2f,
                         .typical_p = 0.8f,
                         .repetition_penalty = 1.5f,
                         .min_tokens = 6,
                         .no_repeat_ngram_size = 2,
                         .banned_sequences = {{7}, {6, 6}}};
  EXPECT_EQ(ids_of(configured.generate(request).tokens), ids_of(run(spelled).tokens));
  request.sampling = {.temperature = 0, .repetition_penalty = 1, .logit_bias = {{'x', 50}}, .no_repeat_ngram_size = 0};
  EXPECT_EQ(configured.generate(request).stop, "xx");
}

TEST_F(Controlled, StopSequencesEndTheTextBeforeThem) {
  Request request = seeded("Hi", 40);
  request.sampling.logit_bias = {{256, 30}, {257, 30}, {258, 30}};
  const Output whole = engine.generate(request);
  const Ids tokens = ids_of(whole.tokens), stop(tokens.begin() + 20, tokens.begin() + 24);
  const std::size_t start = std::ranges::search(tokens, stop).begin() - tokens.begin();

  request.stop_sequences = {{tokens.back(), 0}};
  EXPECT_EQ(engine.generate(request).text, whole.text);
  request.stop_sequences.push_back(stop);
  const Output output = engine.generate(request);
  EXPECT_EQ(output.finish, FinishReason::stop_string);
  EXPECT_EQ(output.tokens.size(), start + 4);
  // Each of these tokens spells three bytes.
  EXPECT_EQ(output.text, whole.text.substr(0, 3 * start));
  EXPECT_EQ(output.stop, whole.text.substr(3 * start, 12));
}

TEST_F(Controlled, AWatermarkIsFoundOnlyWithItsKey) {
  const Watermark mark{.key = 42, .gamma = 0.25f};
  Request request = seeded("Hi", 200);
  EXPECT_GT(detect_watermark(ids_of(engine.generate(request).tokens), mark).p_value, 1e-3);
  request.sampling.watermark = mark;
  const Ids tokens = ids_of(engine.generate(request).tokens);
  EXPECT_LT(detect_watermark(tokens, mark).p_value, 1e-20);
  EXPECT_GT(detect_watermark(tokens, {.key = 43, .gamma = 0.25f}).p_value, 1e-3);
}

TEST(WatermarkDetection, HasTheFalseAlarmRateThatItReports) {
  int alarms = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    const WatermarkScore score = detect_watermark(random_tokens(60, seed), {.key = seed, .gamma = 0.3f});
    alarms += score.p_value < 0.05;
  }
  // The counts are whole numbers, so the rate lies somewhat below the limit.
  EXPECT_THAT(alarms, testing::AllOf(testing::Gt(40), testing::Lt(120)));
  EXPECT_EQ(detect_watermark(Ids(1000, 7)).pairs, 1);
  EXPECT_EQ(detect_watermark(Ids{}).p_value, 1);
}

// These hashes mark texts that users keep.
TEST(WatermarkDetection, NeverChanges) { EXPECT_EQ(detect_watermark(random_tokens(10'000, 1)).green, 4747); }

TEST_F(Controlled, ACallbackSeesTheTokensAndChangesTheLogitsBeforeAllControls) {
  Request biased{.prompt = "Hi", .max_tokens = 40, .sampling = every_control(), .ignore_eos = true, .logprobs = 2};
  Request steered = biased;
  steered.sampling.logit_bias.clear();
  Ids seen;
  steered.on_logits = [&](std::span<const Token> tokens, std::span<float> logits) {
    seen.assign(tokens.begin(), tokens.end());
    logits[7] += 5;
    logits[8] += 5;
  };
  const Output expected = engine.generate(biased), found = engine.generate(steered);
  ASSERT_EQ(ids_of(found.tokens), ids_of(expected.tokens));
  for (int i = 0; i < 40; ++i) EXPECT_NEAR(*found.tokens[i].logprob, *expected.tokens[i].logprob, 1e-4);
  EXPECT_EQ(Ids(seen.begin() + 3, seen.end()), ids_of({found.tokens.begin(), found.tokens.end() - 1}));
}

TEST_F(Controlled, ABadCallbackFailsOnlyItsRequest) {
  const std::pair<LogitsCallback, const char*> cases[] = {
      {[](auto, auto) { throw std::runtime_error("no luck"); }, "no luck"},
      {[](auto, auto logits) { logits[9] = NAN; }, "token 9"},
      {[](auto, auto logits) { std::ranges::fill(logits, -INFINITY); }, "bans every token"}};
  for (const auto& bad : cases) {
    expect_error([&] { engine.generate({.prompt = "a", .on_logits = bad.first}); }, ErrorCode::invalid_argument,
                 {bad.second});
  }
  EXPECT_EQ(engine.generate(seeded("Hi", 5)).tokens.size(), 5);
}

TEST_F(Controlled, ACallbackIsNotCalledAfterTheLastOutput) {
  std::atomic<int> calls = 0;
  std::promise<int> calls_at_end;
  const auto on_logits = [&](auto, auto logits) {
    ++calls;
    logits['x'] = 100;
  };
  engine.submit({.prompt = "a", .stop = {"xx"}, .on_logits = on_logits}, [&](Output&& part) {
    if (part.finish) calls_at_end.set_value(calls);
  });
  const int expected = calls_at_end.get_future().get();
  EXPECT_TRUE(comes_to_rest(engine));
  EXPECT_EQ(calls, expected);
}

}  // namespace
}  // namespace bolide
