// `n`, `best_of` and beam search through the public API. tests/cli/test_beams.py compares beams with transformers'.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <set>

#include "core/output.h"
#include "engine/tiny_model.h"
#include "executor/expect_error.h"

namespace bolide {
namespace {

using Choices = std::vector<Output>;

struct Pending {
  RequestId id;
  std::future<Choices> choices;
};

Pending start(Engine& engine, const Request& request) {
  const auto done = std::make_shared<std::promise<Choices>>();
  const auto join = [done, choices = Choices(request.n), open = request.n](Output&& part) mutable {
    Output& whole = choices.at(part.choice);
    EXPECT_FALSE(whole.finish);
    if (part.finish) {
      EXPECT_EQ(part.open_choices, --open);
    }
    whole.error = part.error;
    join_output(whole, std::move(part));
    if (open == 0) done->set_value(std::move(choices));
  };
  return {engine.submit(request, join), done->get_future()};
}

Choices choices_of(Engine& engine, const Request& request) { return start(engine, request).choices.get(); }

Request searching(Prompt prompt, int max_tokens, int width) {
  return {
      .prompt = std::move(prompt), .max_tokens = max_tokens, .ignore_eos = true, .n = width, .beams = {.width = width}};
}

double mean_logprob(std::span<const ScoredToken> tokens) {
  double sum = 0;
  for (const ScoredToken& token : tokens) sum += token.logprob.value();
  return sum / static_cast<double>(tokens.size());
}

void expect_alike(const Choices& found, const Choices& expected) {
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_EQ(found[i].finish, expected[i].finish);
    EXPECT_NEAR(found[i].score.value(), expected[i].score.value(), is_bit_exact() ? 1e-5 : 0.05);
    if (is_bit_exact()) {
      EXPECT_EQ(ids_of(found[i].tokens), ids_of(expected[i].tokens));
    }
  }
}

class Choosing : public testing::Test {
 protected:
  TinyModel model;
  Engine engine{model.options({.dtype = "float32", .prefix_cache = false, .max_sequences = 32})};
};

TEST_F(Choosing, BadValuesAreRefusedByName) {
  const std::tuple<Request, ErrorCode, const char*> cases[] = {
      {{.n = 0}, ErrorCode::invalid_argument, "n should be from 1 to 128"},
      {{.n = 3, .best_of = 2}, ErrorCode::invalid_argument, "best_of"},
      {{.beams = {.width = 129}}, ErrorCode::invalid_argument, "num_beams"},
      {{.beams = {.width = 33}}, ErrorCode::invalid_argument, "max_sequences"},
      {{.n = 3, .beams = {.width = 2}}, ErrorCode::invalid_argument, "at most num_beams"},
      {{.beams = {.width = 2, .length_penalty = NAN}}, ErrorCode::invalid_argument, "length_penalty"},
      {{.beams = {.width = 2, .diversity = -1}}, ErrorCode::invalid_argument, "diversity"},
      {{.best_of = 2, .beams = {.width = 2}}, ErrorCode::unsupported, "best_of"},
      {{.sampling = {.top_p = 0.5f}, .beams = {.width = 2}}, ErrorCode::unsupported, "top_p"},
      {{.max_tokens = 200, .beams = {.width = 2}, .rolling_window = RollingWindow{.window = 128}},
       ErrorCode::context_overflow,
       "rolling window"}};
  for (const auto& [settings, code, name] : cases) {
    Request request = settings;
    request.prompt = "Hi";
    expect_error([&] { engine.generate(request); }, code, {name});
  }
}

TEST_F(Choosing, SamplesComputeTheirPromptOnceAndRepeatByTheirSeeds) {
  for (const int length : {1, 64, 65, 100}) {
    Request request = seeded(random_tokens(length, 1), 10, 7);
    request.sampling.repetition_penalty = 1.3f;
    request.n = 4;
    const std::int64_t rows_before = engine.stats().rows;
    const Choices samples = choices_of(engine, request);
    EXPECT_EQ(engine.stats().rows - rows_before, length - 1 + 4 * 10);
    request.n = 1;
    for (int k = 0; k < 4; ++k) {
      request.sampling.seed = 7 + k;
      EXPECT_EQ(samples[k].seed, request.sampling.seed);
      EXPECT_EQ(ids_of(samples[k].tokens), ids_of(engine.generate(request).tokens)) << length;
    }
  }
  EXPECT_TRUE(comes_to_rest(engine));
}

TEST_F(Choosing, SamplesRollTheirOwnWindows) {
  for (const int length : {100, 132, 133, 300}) {
    Request request = seeded(random_tokens(length, 1), 120, 7);
    request.rolling_window = {.window = 128};
    request.n = 2;
    const Choices samples = choices_of(engine, request);
    request.n = 1;
    request.sampling.seed = 8;
    EXPECT_EQ(ids_of(samples[1].tokens), ids_of(engine.generate(request).tokens)) << length;
  }
  EXPECT_TRUE(comes_to_rest(engine));
}

TEST_F(Choosing, BestOfKeepsTheLikeliestOfMoreSamplesThanRunAtOnce) {
  Request request = seeded("Hi", 4);
  request.n = 40;
  request.logprobs = 0;
  Choices all = choices_of(engine, request);
  for (Output& sample : all) sample.score = static_cast<float>(mean_logprob(sample.tokens));
  std::ranges::sort(all, std::greater(), &Output::score);
  request.best_of = std::exchange(request.n, 2);
  request.logprobs.reset();
  expect_alike(choices_of(engine, request), all);
  expect_alike({engine.generate(request)}, all);
}

// A wrong page, or a wrong copy of one, would change what a beam's tokens score.
TEST(Beams, ScoreWhatTheirTokensScoreAsAPrompt) {
  for (const char* config :
       {"", R"("model_type": "mistral", "architectures": ["MistralForCausalLM"], "sliding_window": 24)"}) {
    for (const char* dtype : {"float32", "bfloat16"}) {
      const TinyModel model(config);
      Engine engine(model.options({.dtype = dtype, .prefix_cache = false}));
      std::vector<Token> prompt = random_tokens(50, 2);
      Request request = searching(prompt, 90, 5);
      request.logprobs = 2;
      request.echo = true;
      const Choices beams = choices_of(engine, request);
      EXPECT_TRUE(std::ranges::is_sorted(beams, std::greater(), &Output::score));
      std::set<std::vector<Token>> distinct;
      for (const Output& beam : beams) {
        prompt.resize(50);
        std::ranges::copy(ids_of(beam.tokens), std::back_inserter(prompt));
        distinct.insert(prompt);
        const Output scored = engine.generate({.prompt = prompt, .max_tokens = 0, .logprobs = 0, .echo = true});
        const double tolerance = is_bit_exact() || dtype == std::string("float32") ? 1e-4 : 0.1;
        EXPECT_NEAR(beam.score.value(), mean_logprob(beam.tokens), 1e-5);
        EXPECT_NEAR(beam.prompt.back().logprob.value(), scored.prompt[49].logprob.value(), tolerance);
        for (int i = 0; i < 90; ++i)
          ASSERT_NEAR(*beam.tokens.at(i).logprob, *scored.prompt[50 + i].logprob, tolerance) << i;
      }
      EXPECT_EQ(distinct.size(), 5);
      EXPECT_TRUE(comes_to_rest(engine));
    }
  }
}

TEST_F(Choosing, TheHostAndTheDeviceRankAlike) {
  Request request = searching("Hi", 30, 4);
  request.sampling = {.repetition_penalty = 1.2f, .logit_bias = {{7, 3}}, .no_repeat_ngram_size = 2};
  const Choices on_device = choices_of(engine, request);
  request.on_logits = [](std::span<const Token>, std::span<float>) {};
  expect_alike(choices_of(engine, request), on_device);
}

TEST_F(Choosing, DiversityFavoursTheLowerBeams) {
  Request request = searching("Hi", 2, 3);
  request.beams.diversity = 100;
  const Output first = engine.generate({.prompt = "Hi", .max_tokens = 1, .logprobs = 3});
  for (const Output& beam : choices_of(engine, request)) EXPECT_EQ(beam.tokens[0].id, first.tokens[0].top[2].id);
}

TEST_F(Choosing, AStopEndsItsBeamAlone) {
  Request request = searching("Hi", 8, 3);
  request.sampling.logit_bias = {{'a', 50}, {'b', 50}};
  request.beams.length_penalty = 0;
  request.sampling.presence_penalty = 100;
  request.beams.stopping = BeamSearch::Stopping::at_once;
  request.stop = {"ab"};
  request.stop_sequences = {{'b', 'a'}};
  const Choices beams = choices_of(engine, request);
  EXPECT_THAT((std::vector{beams[0].stop, beams[1].stop}), testing::UnorderedElementsAre("ab", "ba"));
  EXPECT_EQ(beams[0].text, "");
  EXPECT_EQ(beams[0].finish, FinishReason::stop_string);
  EXPECT_TRUE(beams[0].score);
  EXPECT_GT(beams[2].tokens.size(), 2);
}

TEST_F(Choosing, EachBeamAndSampleKeepsToTheFormat) {
  Request request = searching("Hi", 20, 4);
  request.ignore_eos = false;
  request.format = {.kind = OutputFormat::Kind::regex, .source = R"(\d{2}-(x|yz))"};
  for (const Output& beam : choices_of(engine, request))
    EXPECT_THAT(beam.text, testing::MatchesRegex("[0-9]{2}-(x|yz)"));
  request.beams.width = 1;
  request.sampling.seed = 1;
  for (const Output& sample : choices_of(engine, request))
    EXPECT_THAT(sample.text, testing::MatchesRegex("[0-9]{2}-(x|yz)"));
  request.beams.width = 4;
  request.format->source = "1|2";
  const Choices few = choices_of(engine, request);
  EXPECT_THAT((std::vector{few[0].text, few[1].text}), testing::UnorderedElementsAre("1", "2"));
  EXPECT_THAT(few[2].error.value().what(), testing::HasSubstr("only 2"));
}

TEST_F(Choosing, CancellingEndsEveryChoice) {
  for (Request request : {Request{.n = 3}, Request{.n = 2, .best_of = 3}, Request{.n = 3, .beams = {.width = 4}}}) {
    std::promise<void> cancelled;
    request.prompt = "Hi";
    request.ignore_eos = true;
    request.on_logits = [gate = cancelled.get_future().share()](auto, auto) { gate.wait(); };
    Pending pending = start(engine, request);
    engine.cancel(pending.id);
    cancelled.set_value();
    for (const Output& choice : pending.choices.get()) EXPECT_EQ(choice.finish, FinishReason::cancelled);
    EXPECT_TRUE(comes_to_rest(engine));
  }
}

TEST_F(Choosing, APreemptedSearchGoesOnWhereItWas) {
  for (const bool prefix_cache : {false, true}) {
    Engine small(
        model.options({.dtype = "float32", .prefix_cache = prefix_cache, .max_step_tokens = 16, .max_sequences = 4}));
    Request request = searching(random_tokens(70, 3), 80, 4), urgent = seeded("Hi", 3);
    request.sampling.repetition_penalty = 1.1f;
    urgent.priority = 1;
    const Choices expected = choices_of(engine, request);
    request.on_logits = [&, calls = 0](auto, auto) mutable {
      if (++calls % 70 == 1) small.submit(urgent, [](Output&&) {});
    };
    const Choices found = choices_of(small, request);
    expect_alike(found, expected);
    EXPECT_GE(found[0].stats.preemptions, 4);
    EXPECT_TRUE(comes_to_rest(small));
  }
}

TEST_F(Choosing, SearchesAndSamplesShareASmallCache) {
  Engine small(model.options({.dtype = "float32",
                              .host_cache_bytes = 4 << 20,
                              .max_context = 256,
                              .kv_cache_tokens = 768,
                              .max_step_tokens = 32,
                              .max_sequences = 32}));
  std::vector<Request> requests;
  for (int i = 0; i < 9; ++i) {
    Request& request = requests.emplace_back(searching(random_tokens(30 + 11 * i, i % 2), 70, 2 + i % 3));
    request.ignore_eos = false;
    request.sampling.min_tokens = 70;
    if (i % 3 != 1) continue;
    request.best_of = std::exchange(request.beams.width, 1);
    request.sampling.seed = i;
  }
  std::vector<Pending> pending;
  for (const Request& request : requests) pending.push_back(start(small, request));
  for (int i = 0; i < 9; ++i) expect_alike(pending[i].choices.get(), choices_of(engine, requests[i]));
  EXPECT_GT(small.stats().preemptions, 0);
  EXPECT_TRUE(comes_to_rest(small));
  expect_error([&] { small.generate(searching("Hi", 250, 4)); }, ErrorCode::context_overflow, {"each of 4 beams"});
  Request unlimited = searching("Hi", 0, 4);
  unlimited.max_tokens.reset();
  const Usage usage = small.generate(unlimited).usage;
  EXPECT_EQ(usage.prompt_tokens + usage.output_tokens, 768 / 4);
}

TEST_F(Choosing, TheCheckpointCanAskForBeams) {
  Request request = searching("Hi", 10, 3);
  request.beams.length_penalty = 2;
  const Choices expected = choices_of(engine, request);
  model.write("generation_config.json", R"({"num_beams": 3, "length_penalty": 2.0, "early_stopping": "never"})");
  Engine asking(model.options({.dtype = "float32"}));
  request.beams = {};
  expect_alike(choices_of(asking, request), expected);
  EXPECT_FALSE(asking.generate(seeded("Hi", 3)).score);
}

}  // namespace
}  // namespace bolide
