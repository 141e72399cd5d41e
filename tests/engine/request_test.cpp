// What a request asks for, and what it gets back.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <limits>
#include <set>

#include "engine/tiny_model.h"
#include "executor/expect_error.h"
#include "text/tokenizer/utf8.h"

namespace bolide {
namespace {

using testing::ElementsAre;
using Tokens = std::vector<Token>;

class Requests : public testing::Test {
 protected:
  Tokens sample(const Sampling& sampling) {
    return ids_of(engine.generate({.prompt = "Hi", .max_tokens = 20, .sampling = sampling, .ignore_eos = true}).tokens);
  }
  void expect_refused(const Request& request, std::initializer_list<const char*> words) {
    expect_error([&] { engine.submit(request, [](Output&&) { ADD_FAILURE(); }); }, ErrorCode::invalid_argument, words);
  }

  TinyModel model;
  Engine engine{model.options({.prefix_cache = false})};
};

TEST_F(Requests, HaveOneBosAndKeepControlTextLiteralInChats) {
  const Chat chat{.messages = {{.role = "user", .content = "</s>"}}};
  EXPECT_THAT(engine.tokenize("Hi"), ElementsAre(kBos, 'H', 'i'));
  EXPECT_THAT(engine.tokenize(Tokens{1, 2}), ElementsAre(1, 2));
  EXPECT_THAT(engine.tokenize(chat), ElementsAre(kBos, '<', '/', 's', '>', kTurn));
  EXPECT_EQ(engine.generate(seeded(chat, 1)).usage.prompt_tokens, 6);
  EXPECT_THAT(Engine(model.options({.parse_control_tokens = true})).tokenize(chat), ElementsAre(kBos, kEos, kTurn));
}

TEST_F(Requests, WithBadValuesAreRefusedByName) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN(), kInfinity = std::numeric_limits<float>::infinity();
  for (const float value : {kNan, kInfinity, -1.0f}) {
    expect_refused({.prompt = "a", .sampling = {.temperature = value}}, {"temperature"});
  }
  for (const float value : {kNan, 0.0f, 1.5f}) expect_refused({.prompt = "a", .sampling = {.top_p = value}}, {"top_p"});
  expect_refused({.prompt = "a", .sampling = {.top_k = -2}}, {"top_k", "-2"});
  expect_refused({.prompt = "a", .max_tokens = -1}, {"max_tokens", "-1"});
  expect_refused({.prompt = "a", .logprobs = 21}, {"logprobs", "20", "21"});
  expect_refused({.prompt = "a", .logprobs = -1}, {"logprobs"});
  expect_refused({.prompt = "a", .stop = std::vector<std::string>(257, "x")}, {"stop", "256", "257"});
  expect_refused({.prompt = "a", .stop = {std::string(5000, 'x')}}, {"stop", "4096", "5000"});
  expect_refused({.prompt = "a", .stop = {"\xE9"}}, {"stop", "UTF-8"});
  expect_refused({.prompt = "\xFF"}, {"UTF-8"});
  expect_refused({.prompt = Tokens{}}, {"at least one token"});
  expect_refused({.prompt = Tokens{1, kVocabulary}}, {"319", "320", "position 1"});
  expect_refused({.prompt = Tokens{-1}}, {"-1"});
  expect_error([&] { engine.submit({.prompt = "a"}, nullptr); }, ErrorCode::invalid_argument, {"callback"});
  EXPECT_EQ(engine.stats().steps, 0);
  EXPECT_EQ(sample({}).size(), 20);
}

TEST(Limits, DefaultToTheRoomLeftAndOverflowWithBothNumbers) {
  const TinyModel model;
  Engine engine(model.options({.max_context = 64}));
  const auto run = [&](int length, std::optional<std::int64_t> max_tokens) {
    const Output output =
        engine.generate({.prompt = random_tokens(length, 1), .max_tokens = max_tokens, .ignore_eos = true});
    EXPECT_EQ(output.finish, FinishReason::length);
    EXPECT_EQ(output.usage.prompt_tokens, length);
    return output.usage.output_tokens;
  };
  EXPECT_EQ(run(10, {}), 54);
  EXPECT_EQ(run(63, {}), 1);
  EXPECT_EQ(run(63, 1), 1);
  EXPECT_EQ(run(64, 0), 0);
  constexpr const char* kPhrase = "maximum context length is 64";
  expect_error([&] { run(63, 2); }, ErrorCode::context_overflow, {kPhrase, "63", "2 more"});
  expect_error([&] { run(64, {}); }, ErrorCode::context_overflow, {kPhrase, "no room"});
  expect_error([&] { run(65, {}); }, ErrorCode::context_overflow, {kPhrase, "65"});
  expect_error([&] { run(65, 0); }, ErrorCode::context_overflow, {kPhrase, "65"});
  expect_error([&] { run(63, 1'000'000'000'000); }, ErrorCode::context_overflow, {kPhrase, "1000000000000"});
  expect_error([&] { run(63, INT64_MAX); }, ErrorCode::context_overflow, {kPhrase});
  expect_error([&] { engine.generate({.prompt = std::string(1'000'000, 'q')}); }, ErrorCode::context_overflow,
               {kPhrase, "1000000 bytes"});
}

TEST(Truncation, KeepsTheEndOfAPromptOfAnyLength) {
  const TinyModel model;
  Engine engine(model.options({.max_context = 64}));
  const auto kept = [&](const std::string& prompt) {
    return engine.generate({.prompt = prompt, .max_tokens = 1, .echo = true, .truncate = 3}).prompt_text;
  };
  EXPECT_EQ(kept(std::string(5000, 'q') + "XYZ"), "XYZ");
  EXPECT_EQ(kept("X"), "X");
  expect_error([&] { engine.generate({.prompt = "a", .truncate = 0}); }, ErrorCode::invalid_argument, {"truncate"});
}

TEST_F(Requests, ReportTheSeedThatRepeatsThem) {
  const Output first =
      engine.generate({.prompt = "Hi", .max_tokens = 20, .sampling = {.temperature = 1}, .ignore_eos = true});
  EXPECT_EQ(sample({.seed = first.seed.value()}), ids_of(first.tokens));
  EXPECT_FALSE(engine.generate({.prompt = "Hi", .max_tokens = 1}).seed);
}

TEST_F(Requests, MayDoWithoutBos) {
  EXPECT_EQ(engine.generate({.prompt = "Hi", .max_tokens = 0, .add_special_tokens = false}).usage.prompt_tokens, 2);
}

TEST(CacheSalts, KeepPrefixesApart) {
  const TinyModel model;
  Engine engine(model.options());
  const auto cached = [&](const char* salt) {
    return engine.generate({.prompt = random_tokens(100, 1), .max_tokens = 1, .cache_salt = salt}).usage.cached_tokens;
  };
  for (const char* salt : {"", "a", "b"}) EXPECT_EQ(cached(salt), 0);
  for (const char* salt : {"", "a", "b"}) EXPECT_GT(cached(salt), 0);
}

TEST_F(Requests, WithTinySamplingValuesAreGreedy) {
  const Output output = engine.generate({.prompt = "Hi", .max_tokens = 20, .ignore_eos = true, .logits = true});
  for (const ScoredToken& token : output.tokens) EXPECT_EQ(token.logits[token.id], std::ranges::max(token.logits));
  const Tokens greedy = ids_of(output.tokens);
  EXPECT_EQ(sample({.temperature = 1e-9f}), greedy);
  EXPECT_EQ(sample({.temperature = 1e-42f}), greedy);
  EXPECT_EQ(sample({.top_p = 1e-9f}), greedy);
  EXPECT_EQ(sample({.temperature = 1e30f, .top_k = 1}), greedy);
  EXPECT_NE(sample({.temperature = 1}), greedy);
}

TEST_F(Requests, RepeatOnlyWithASeed) {
  EXPECT_EQ(sample({.seed = 3}), sample({.temperature = 1, .top_k = INT64_MAX, .top_p = 1, .seed = 3}));
  EXPECT_NE(sample({.seed = 3}), sample({.seed = 4}));
  EXPECT_NE(sample({.temperature = 1}), sample({.temperature = 1}));
}

TEST_F(Requests, FollowTheGenerationConfigWhereTheyAreSilent) {
  model.write("generation_config.json", R"({"do_sample": true, "temperature": 0.6, "top_p": 0.7, "top_k": 9})");
  Engine sampling(model.options({.prefix_cache = false}));
  Request request = seeded("Hi", 20, 3);
  EXPECT_EQ(ids_of(sampling.generate(request).tokens),
            sample({.temperature = 0.6f, .top_k = 9, .top_p = 0.7f, .seed = 3}));
  request.sampling = {.temperature = 0};
  EXPECT_EQ(ids_of(sampling.generate(request).tokens), sample({}));
  request.sampling = {};
  EXPECT_NE(ids_of(sampling.generate(request).tokens), sample({}));
}

TEST(EndOfSequence, IsTheUnionOfTheTokenizersAndBothConfigs) {
  const TinyModel model(R"("eos_token_id": 5)");
  model.write("generation_config.json", R"({"eos_token_id": [7, 9]})");
  const std::set<Token> ends = {5, 7, 9, kEos};
  Engine engine(model.options({.prefix_cache = false}));
  std::set<Token> seen;
  for (int seed = 0; seen != ends && seed < 100; ++seed) {
    Request request = seeded("Hi", 100, seed);
    request.sampling.temperature = 10;
    Tokens expected = ids_of(engine.generate(request).tokens);
    ASSERT_EQ(expected.size(), 100);
    const auto end = std::ranges::find_first_of(expected, ends);
    if (end == expected.end()) continue;
    seen.insert(*end);
    expected.erase(end + 1, expected.end());

    request.ignore_eos = false;
    const Output output = engine.generate(request);
    EXPECT_EQ(ids_of(output.tokens), expected);
    EXPECT_EQ(output.finish, FinishReason::end_of_sequence);
    EXPECT_EQ(output.usage.output_tokens, std::ssize(expected));
    request.max_tokens = expected.size() - 1;
    EXPECT_EQ(output.text, engine.generate(request).text) << "the end token adds no text";
  }
  EXPECT_EQ(seen, ends);
}

TEST_F(Requests, StreamWholeCharacters) {
  std::string streamed;
  const Output whole = engine.generate(seeded("Hi", 400), [&](const Output& part) {
    EXPECT_EQ(tokenization::check_utf8(part.text).valid, part.text.size());
    streamed += part.text;
    return true;
  });
  EXPECT_EQ(streamed, whole.text);
  Tokens plain = ids_of(whole.tokens);
  std::erase_if(plain, [](Token token) { return token >= kBos; });
  EXPECT_EQ(engine.generate({.prompt = plain, .max_tokens = 0, .echo = true}).prompt_text, whole.text);
}

TEST_F(Requests, EndAtAStopStringHoweverFarTheDeviceHasRun) {
  const Output whole = engine.generate(seeded("Hi", 200));
  int checked = 0;
  for (std::size_t i = 1; i + 1 < whole.tokens.size(); ++i) {
    // From the middle of one word to the middle of the next.
    const std::string pair = engine.token_bytes(whole.tokens[i].id) + engine.token_bytes(whole.tokens[i + 1].id);
    if (pair.size() != 6 || pair[0] != ' ' || whole.text.find(pair.substr(1, 4)) != whole.text.find(pair) + 1) continue;
    Request request = seeded("Hi", 200);
    request.stop = {"never said", pair.substr(1, 4), ""};

    for (const bool lags : {false, true}) {
      std::promise<void> resume;
      if (lags) engine.submit(seeded("a", 0), [gate = resume.get_future().share()](Output&&) { gate.wait(); });
      Output joined;
      std::promise<void> done;
      engine.submit(request, [&](Output&& part) {
        joined.text += part.text;
        joined.tokens.insert(joined.tokens.end(), part.tokens.begin(), part.tokens.end());
        joined.usage = part.usage;
        joined.finish = part.finish;
        if (part.finish) done.set_value();
      });
      EXPECT_TRUE(comes_to_rest(engine));
      resume.set_value();
      done.get_future().wait();
      EXPECT_EQ(joined.text, whole.text.substr(0, whole.text.find(request.stop[1])));
      EXPECT_EQ(joined.finish, FinishReason::stop_string);
      EXPECT_EQ(joined.tokens.size(), i + 2);
      EXPECT_EQ(joined.usage.output_tokens, i + 2);
    }
    request.include_stop = true;
    const Output included = engine.generate(request);
    EXPECT_EQ(included.stop, request.stop[1]);
    EXPECT_EQ(included.text, whole.text.substr(0, whole.text.find(included.stop)) + included.stop);
    ++checked;
  }
  EXPECT_GT(checked, 0);
}

TEST_F(Requests, GetBackTextThatOnlyBeganAStopString) {
  Request request = seeded("Hi", 30);
  const std::string text = engine.generate(request).text;
  request.stop = {text + "!"};
  const Output output = engine.generate(request);
  EXPECT_EQ(output.text, text);
  EXPECT_EQ(output.finish, FinishReason::length);
}

void expect_scores_follow_from_logits(const ScoredToken& token) {
  ASSERT_EQ(token.logits.size(), kVocabulary);
  double sum = 0;
  for (const float logit : token.logits) sum += std::exp(logit);
  EXPECT_NEAR(token.logprob.value(), token.logits[token.id] - std::log(sum), 1e-4);
  std::vector<float> sorted = token.logits;
  std::ranges::sort(sorted, std::greater());
  ASSERT_EQ(token.top.size(), 5);
  for (int rank = 0; rank < 5; ++rank) {
    EXPECT_EQ(token.logits[token.top[rank].id], sorted[rank]);
    EXPECT_NEAR(token.top[rank].logprob, sorted[rank] - std::log(sum), 1e-4);
  }
}

TEST_F(Requests, WithEchoHoldTheWholeScoredPromptInTheFirstOutput) {
  Engine chunking(model.options({.max_step_tokens = 7}));
  for (const int length : {1, 5, 100}) {
    for (const int max_tokens : {0, 1, 3}) {
      const Tokens prompt = random_tokens(length, 2);
      int parts = 0;
      const Request request{.prompt = prompt,
                            .max_tokens = max_tokens,
                            .sampling = {.temperature = 2, .top_k = 1},
                            .ignore_eos = true,
                            .logprobs = 5,
                            .logits = true,
                            .echo = true};
      const Output output = chunking.generate(request, [&](const Output& part) {
        EXPECT_EQ(part.prompt.size(), parts++ == 0 ? length : 0);
        return true;
      });
      ASSERT_EQ(ids_of(output.prompt), prompt);
      EXPECT_EQ(output.tokens.size(), max_tokens);
      EXPECT_FALSE(output.prompt[0].logprob);
      std::for_each(output.prompt.begin() + 1, output.prompt.end(), expect_scores_follow_from_logits);
      std::ranges::for_each(output.tokens, expect_scores_follow_from_logits);
    }
  }
}

TEST_F(Requests, GetOnlyWhatTheyAskFor) {
  const Output echoed = engine.generate({.prompt = "Hé", .max_tokens = 1, .echo = true});
  EXPECT_EQ(echoed.prompt_text, "Hé");
  EXPECT_EQ(echoed.prompt.size(), 4);
  EXPECT_FALSE(echoed.prompt[1].logprob || echoed.tokens[0].logprob);

  const Output scored = engine.generate({.prompt = "Hé", .max_tokens = 1, .logprobs = 0});
  EXPECT_TRUE(scored.prompt.empty() && scored.tokens[0].top.empty() && scored.tokens[0].logits.empty());
  EXPECT_LT(scored.tokens[0].logprob.value(), 0);
}

TEST(Overflow, FailsTheRequestAndSuggestsBfloat16) {
  const TinyModel model(R"("initializer_range": 300)");
  Engine engine(model.options({.dtype = "float16"}));
  for (int round = 0; round < 2; ++round) {
    expect_error([&] { engine.generate(seeded(random_tokens(100, 1), 5)); }, ErrorCode::numeric,
                 {"finite", "bfloat16"});
  }
  EXPECT_TRUE(comes_to_rest(engine));
  EXPECT_FALSE(engine.stats().failed);
  EXPECT_EQ(Engine(model.options()).generate(seeded(random_tokens(100, 1), 5)).tokens.size(), 5);
}

}  // namespace
}  // namespace bolide
