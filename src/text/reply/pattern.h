// The short runs of markup in a reply, such as the head of a call, and how they are recognised.
//
// Parsers read marked text: UTF-8 in which each control token's name stands between two bytes that UTF-8 never holds.
// The same characters in ordinary tokens therefore do not match it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bolide::reply {

inline constexpr char kTokenBegin = '\xFF', kTokenEnd = '\xFE';
inline constexpr std::string_view kSpace = " \t\r\n";
// What no tool's name may hold, since some format ends a name with it.
inline constexpr std::string_view kEndsName = " \t\r\n\"\\<>[]{}\xFF";
// Longer markup is text. This bounds what is held back, and keeps parsing linear.
inline constexpr std::size_t kLongestMarkup = 1024;

// Spellings of one piece of markup, the template's own first. An empty one makes the piece optional.
// White space may be added or left out around punctuation. `$` stands for a name, `*` for any other word, and `@` for
// a name that only the next character of the spelling ends.
using Spellings = std::vector<std::string>;
using Pattern = std::vector<Spellings>;

struct Match {
  enum class Result { no, undecided /* the text ran out */, yes };

  Result result = Result::no;
  std::size_t size = 0;
  std::string_view name;
  std::string_view word;

  explicit operator bool() const { return result == Result::yes; }
  bool is_undecided() const { return result == Result::undecided; }
};

// At the start of `text`, after any white space. More text changes no result but `undecided`.
Match match(const Pattern& pattern, std::string_view text);
Match match(const Spellings& spellings, std::string_view text);

// The template's own spelling, for a tool called `name`.
std::string spell(const Pattern& pattern, std::string_view name);

std::string mark(std::string_view token_name);
std::string_view trim(std::string_view text);
inline bool is_space(char byte) { return kSpace.find(byte) != std::string_view::npos; }
inline bool may_begin_markup(char byte) {
  return byte == '<' || byte == '[' || byte == '{' || byte == '`' || byte == kTokenBegin;
}

}  // namespace bolide::reply
