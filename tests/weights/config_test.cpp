#include "weights/config.h"

#include "weights/checkpoint.h"
#include "weights/fixtures.h"

namespace bolide::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Config, ReadsTypedValuesAndTakesNullForAbsent) {
  const Config config = Config::parse(
      "\xEF\xBB\xBF{\"n\": 8.0, \"x\": 1e-5,\r\n \"on\": true, \"none\": null, \"one\": 2, \"inner\": {\"s\": \"a\"}}",
      "c");
  EXPECT_EQ(config.integer("n"), 8);
  EXPECT_EQ(config.number("x"), 1e-5);
  EXPECT_EQ(config.flag("on"), true);
  EXPECT_EQ(config.object("inner")->text("s"), "a");
  EXPECT_THAT(config.integers("one", {}), ElementsAre(2));
  EXPECT_EQ(config.integer("none"), std::nullopt);
  EXPECT_TRUE(config.is_null("none"));
  EXPECT_FALSE(config.is_null("absent"));
}

TEST(Config, AcceptsPythonsNonFiniteNumbersButNeverReturnsThem) {
  const Config config = Config::parse(R"({"s": "NaN \" Infinity\\", "limit": [-Infinity, NaN], "x": Infinity})", "c");
  EXPECT_EQ(config.text("s"), "NaN \" Infinity\\");
  EXPECT_TRUE(fails(ErrorCode::corrupt, "found \"Infinity\"", [&] { config.number("x"); }));
}

TEST(Config, ErrorsNameTheKeyAndTheValue) {
  const Config config = Config::parse(R"({"a": {"n": -1, "half": 2.5, "big": 18446744073709551615, "s": "8"}})", "c");
  const Config inner = *config.object("a");
  EXPECT_TRUE(fails(ErrorCode::corrupt, "c: a.n should be an integer from 1 to 16777216, found -1",
                    [&] { inner.integer("n"); }));
  for (const char* key : {"half", "big", "s"}) EXPECT_TRUE(fails(ErrorCode::corrupt, key, [&] { inner.integer(key); }));
  EXPECT_TRUE(
      fails(ErrorCode::corrupt, "a.half should be a number from 0 to 1", [&] { inner.number("half", {0, 1}); }));
  EXPECT_TRUE(fails(ErrorCode::corrupt, "a.s should be true or false", [&] { inner.flag("s"); }));
  EXPECT_TRUE(fails(ErrorCode::corrupt, "c should hold an object", [] { Config::parse("[]", "c"); }));
  EXPECT_TRUE(fails(ErrorCode::corrupt, "c is not valid JSON", [] { Config::parse("{\"a\\", "c"); }));
}

GenerationConfig generation_of(const std::string& config, const std::string& generation = "") {
  const ModelFolder folder(config);
  if (!generation.empty()) folder.write("generation_config.json", generation);
  return Checkpoint::random(folder.path()).generation();
}

TEST(GenerationConfig, EndsOnTheUnionOfBothFiles) {
  EXPECT_THAT(generation_of(R"({"eos_token_id": 2})", R"({"eos_token_id": [9, 7, 2]})").eos_tokens,
              ElementsAre(2, 7, 9));
  EXPECT_THAT(generation_of(R"({"eos_token_id": [3, 1]})", "{}").eos_tokens, ElementsAre(1, 3));
  EXPECT_THAT(generation_of(R"({"eos_token_id": -1})").eos_tokens, IsEmpty());
}

TEST(GenerationConfig, SamplingSettingsCountOnlyWithDoSample) {
  const auto settings = [](const GenerationConfig& c) {
    return std::tuple(c.do_sample, c.temperature, c.top_k, c.top_p);
  };
  EXPECT_EQ(settings(generation_of("{}", R"({"temperature": 0.9, "top_p": 0.6})")), std::tuple(false, 1, 0, 1));
  EXPECT_EQ(settings(generation_of("{}", R"({"do_sample": true, "temperature": 0.5, "top_p": 0.25})")),
            std::tuple(true, 0.5, 50, 0.25));
  EXPECT_EQ(settings(generation_of(R"({"do_sample": true, "top_k": 0})")), std::tuple(true, 1, 0, 1));
  EXPECT_EQ(settings(generation_of(R"({"do_sample": true})", "{}")), std::tuple(false, 1, 0, 1));
}

TEST(GenerationConfig, NamesWhatIsNotApplied) {
  const std::string settings =
      R"("guidance_scale": 1.1, "penalty_alpha": 0, "eta_cutoff": 0.05, "min_p": 0.05, "sequence_bias": null})";
  EXPECT_THAT(generation_of("{}", "{" + settings).unapplied, ElementsAre("guidance_scale"));
  EXPECT_THAT(generation_of("{}", R"({"do_sample": true, )" + settings).unapplied,
              ElementsAre("guidance_scale", "eta_cutoff"));
}

}  // namespace
}  // namespace bolide::test
