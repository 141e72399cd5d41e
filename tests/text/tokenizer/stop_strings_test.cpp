#include "text/tokenizer/stop_strings.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

namespace bolide {
namespace {

using Strings = std::vector<std::string>;

// The longest stop that ends the text, or with `whole` false, the longest start of one that does.
std::string_view longest_ending(std::string_view text, const Strings& stops, bool whole) {
  for (; !text.empty(); text.remove_prefix(1)) {
    const auto fits = [&](const std::string& stop) { return whole ? stop == text : stop.starts_with(text); };
    if (std::ranges::any_of(stops, fits)) break;
  }
  return text;
}

TEST(StopMatcher, CutsInsideATokenAndLeaksNothing) {
  StopMatcher matcher({"een bl"});
  std::string out;
  EXPECT_FALSE(matcher.push("red", out));
  EXPECT_FALSE(matcher.push(" green", out));
  EXPECT_EQ(out, "red gr");
  EXPECT_TRUE(matcher.push(" blue", out));
  matcher.finish(out);
  EXPECT_EQ(out, "red gr");
  EXPECT_EQ(matcher.matched(), "een bl");
}

TEST(StopMatcher, AgreesWithAPlainSearchHoweverTheTextIsCut) {
  EXPECT_TRUE(rc::check([] {
    const auto letters = rc::gen::container<std::string>(rc::gen::element('a', 'a', 'b', 'c'));
    const auto stops = *rc::gen::resize(4, rc::gen::container<Strings>(rc::gen::resize(7, letters)));
    const auto pieces = *rc::gen::container<Strings>(rc::gen::resize(5, letters));
    StopMatcher matcher(stops);
    std::string seen, out, found;
    for (const std::string& piece : pieces) {
      for (std::size_t index = 0; index < piece.size() && found.empty(); ++index) {
        found = longest_ending(seen += piece[index], stops, true);
      }
      RC_ASSERT(matcher.push(piece, out) == !found.empty());
      RC_ASSERT(out + (found.empty() ? std::string(longest_ending(seen, stops, false)) : found) == seen);
    }
    matcher.finish(out);
    RC_ASSERT(out + found == seen);
    RC_ASSERT(std::string(matcher.matched()) == found);
  }));
}

TEST(StopMatcher, HoldsALongNearMatchInLinearTime) {
  constexpr std::size_t kLength = 1'000'000;
  StopMatcher matcher({std::string(kLength, 'a') + "b"});
  std::string out;
  for (std::size_t count = 0; count < 3 * kLength; ++count) matcher.push("a", out);
  EXPECT_TRUE(matcher.push("b", out));
  EXPECT_EQ(out.size(), 2 * kLength);
}

}  // namespace
}  // namespace bolide
