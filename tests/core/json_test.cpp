#include "core/json.h"

#include <gmock/gmock.h>

#include <ctime>
#include <nlohmann/json.hpp>

namespace bolide {
namespace {

using testing::HasSubstr;

Json parse(std::string_view text) { return parse_json(text, "the body", ErrorCode::invalid_argument); }

std::string failure_of(std::string_view text) {
  try {
    parse(text);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
    return error.what();
  }
  return "no failure";
}

TEST(ParseJson, AgreesWithTheLibrarysOwnParser) {
  for (const char* text : {R"({"z": 1, "a": [[], {}, {"k": [null, true, -2, 1.5, "\u00e9"]}], "m": {"y": 1, "x": 2}})",
                           R"({"a": {"old": 1}, "b": 2, "a": [3]})", "\xef\xbb\xbf[1,\r\n2]", "18446744073709551615"}) {
    EXPECT_EQ(parse(text).dump(), Json::parse(text).dump());
  }
}

TEST(ParseJson, LimitsDepth) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(parse(nested(kMaxJsonDepth)).dump(), nested(kMaxJsonDepth));
  EXPECT_THAT(failure_of(nested(kMaxJsonDepth + 1)), HasSubstr("the body is nested more than 128"));
  EXPECT_THAT(failure_of(nested(1'000'000)), HasSubstr("nested"));
}

TEST(ParseJson, NamesTheInputWithoutQuotingIt) {
  for (const char* text : {"", "{\"a\": \"secret", "[\"secret\xff\"]", "[1] secret", "[1e999]"}) {
    EXPECT_THAT(failure_of(text), testing::AllOf(HasSubstr("the body is not valid JSON"), Not(HasSubstr("secret"))));
  }
}

TEST(ParseJson, TakesLinearTimeInTheNumberOfKeys) {
  const auto seconds_for = [](int keys) {
    std::string text = "{";
    for (int i = 0; i < keys; ++i) text += "\"" + std::to_string(i) + "\":0,";
    text.back() = '}';
    const std::clock_t start = std::clock();
    EXPECT_EQ(parse(text).size(), keys);
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  // Quadratic time would make the ratio 2,500.
  EXPECT_LT(seconds_for(100'000), 500 * seconds_for(2'000) + 0.05);
}

}  // namespace
}  // namespace bolide
