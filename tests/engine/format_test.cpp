// Structured output through the public API.
#include <gmock/gmock.h>

#include <future>
#include <set>

#include "engine/tiny_model.h"
#include "executor/expect_error.h"
#include "text/grammar/format_cache.h"

namespace bolide {
namespace {

using Kind = OutputFormat::Kind;

Request formatted(OutputFormat format, std::uint64_t seed = 1) {
  Request request = seeded("Hi", 200, seed);
  request.ignore_eos = false;
  request.format = std::move(format);
  return request;
}

class Formatted : public testing::Test {
 protected:
  TinyModel model;
  Engine engine{model.options()};
};

TEST_F(Formatted, OutputsOfEveryKindMixInOneBatch) {
  const std::pair<OutputFormat, const char*> cases[] = {
      {{.kind = Kind::regex, .source = R"(\d{3}-[a-c]{1,9})"}, "[0-9]{3}-[a-c]{1,9}"},
      {{.kind = Kind::choice, .choices = {"yes", " ab ac"}}, "yes| ab ac"},
      {{.kind = Kind::ebnf, .source = R"x(root ::= "(" root ")" | "x")x"}, R"(\(*x\)*)"},
      {{.kind = Kind::json_schema, .source = R"({"items": {"type": "boolean"}, "minItems": 1, "maxItems": 1})"},
       R"(\[[[:space:]]*(true|false)[[:space:]]*\])"}};
  std::vector<std::future<Output>> outputs;
  for (int seed = 0; seed < 16; ++seed) {
    outputs.push_back(std::async([&, seed] { return engine.generate(formatted(cases[seed % 4].first, seed)); }));
  }
  const Output free = engine.generate(seeded("Hi", 30));
  for (int seed = 0; seed < 16; ++seed) {
    const Output output = outputs[seed].get();
    EXPECT_THAT(output.text, testing::MatchesRegex(cases[seed % 4].second));
    EXPECT_EQ(output.finish, FinishReason::end_of_sequence);
    if (is_bit_exact()) {
      EXPECT_EQ(output.text, engine.generate(formatted(cases[seed % 4].first, seed)).text);
    }
  }
  if (is_bit_exact()) {
    EXPECT_EQ(free.text, engine.generate(seeded("Hi", 30)).text);
  }
}

TEST_F(Formatted, AModelThatLovesNewLinesStillClosesItsObject) {
  Request request = formatted({.kind = Kind::json_schema, .source = R"({"properties": {"n": {"type": "integer"}},
                                                       "required": ["n"], "additionalProperties": false})"});
  request.sampling.logit_bias = {{'\n', 100}, {' ', 90}, {'7', 80}};
  EXPECT_EQ(engine.generate(request).finish, FinishReason::end_of_sequence);
}

TEST_F(Formatted, HoldsWithPenaltiesEchoAndALogitsCallback) {
  Request request = formatted({.kind = Kind::regex, .source = "[ab]{20}"});
  request.sampling.frequency_penalty = 50;
  request.echo = true;
  request.logprobs = 1;
  EXPECT_EQ(std::ranges::count(engine.generate(request).text, 'a'), 10);
  request.on_logits = [](std::span<const Token>, std::span<float> logits) {
    logits['z'] = 1e5;
    logits['b'] = 1e4;
  };
  EXPECT_EQ(engine.generate(request).text, std::string(20, 'b'));
}

TEST_F(Formatted, ABadFormatFailsItsOwnRequest) {
  const auto expect_failure = [&](OutputFormat format, ErrorCode code, const char* words) {
    expect_error([&] { engine.generate(formatted(std::move(format))); }, code, {words});
  };
  expect_failure({.kind = Kind::json_schema, .source = R"({"uniqueItems": true})"}, ErrorCode::unsupported,
                 "uniqueItems");
  expect_failure({.kind = Kind::json_schema, .source = "{"}, ErrorCode::invalid_argument, "the schema");
  expect_failure({.kind = Kind::ebnf, .source = "root ::= \"a\" root2\nroot2 ::= root2"}, ErrorCode::invalid_argument,
                 "no token");
  expect_failure({.kind = Kind::choice}, ErrorCode::invalid_argument, "one choice");
  expect_failure({.kind = Kind::json, .source = "{}"}, ErrorCode::invalid_argument, "source");
  expect_failure({.kind = Kind::regex, .source = "\xFF"}, ErrorCode::invalid_argument, "UTF-8");
  expect_failure({.kind = Kind::regex, .source = std::string(2 << 20, 'a')}, ErrorCode::invalid_argument, "1048576");
  EXPECT_EQ(engine.generate(formatted({.kind = Kind::regex, .source = "fine"})).text, "fine");
  EXPECT_TRUE(comes_to_rest(engine));
}

TEST(FormatCaches, ShareEqualFormatsAndForgetTheLeastUsed) {
  const TinyModel model;
  const Tokenizer tokenizer(model.options().model);
  FormatCache cache(tokenizer, kVocabulary, {kEos});
  const auto compiled = [&](std::size_t number) -> std::weak_ptr<const PendingFormat> {
    const auto pending = cache.find({.kind = Kind::choice, .choices = {std::to_string(number)}});
    while (!pending->is_done()) std::this_thread::yield();
    return pending;
  };
  const auto favourite = compiled(0), forgotten = compiled(1);
  for (std::size_t number = 2; number < FormatCache::kMaxKept + 10; ++number) {
    compiled(number);
    ASSERT_EQ(compiled(0).lock(), favourite.lock());
  }
  EXPECT_FALSE(favourite.expired());
  EXPECT_TRUE(forgotten.expired());
}

}  // namespace
}  // namespace bolide
