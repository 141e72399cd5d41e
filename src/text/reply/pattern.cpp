#include "text/reply/pattern.h"

#include <algorithm>
#include <cctype>

namespace bolide::reply {
namespace {

using Result = Match::Result;

// Goes on from `found.size`.
Result extend(std::string_view spelling, std::string_view text, Match& found) {
  std::size_t& at = found.size;
  for (std::size_t index = 0; index < spelling.size(); ++index) {
    const char wanted = spelling[index];
    if (is_space(wanted)) continue;
    if (index == 0 || is_space(spelling[index - 1]) || !std::isalnum(static_cast<unsigned char>(wanted))) {
      at = text.find_first_not_of(kSpace, at);
    }
    if (at >= text.size()) return Result::undecided;
    if (wanted != '$' && wanted != '*' && wanted != '@') {
      if (text[at++] != wanted) return Result::no;
      continue;
    }
    const std::string ends = std::string(wanted == '@' ? "\n\xFF" : kEndsName).append(spelling.substr(index + 1, 1));
    const std::size_t end = text.find_first_of(ends, at);
    if (end == std::string_view::npos) return Result::undecided;
    if (end == at) return Result::no;
    (wanted == '*' ? found.word : found.name) = text.substr(at, end - at);
    at = end;
  }
  return Result::yes;
}

void extend(const Spellings& spellings, std::string_view text, Match& found) {
  bool is_optional = false;
  for (const std::string& spelling : spellings) {
    if (trim(spelling).empty()) {
      is_optional = true;
      continue;
    }
    Match attempt = found;
    attempt.result = extend(spelling, text.substr(0, kLongestMarkup), attempt);
    if (attempt || (attempt.is_undecided() && text.size() < kLongestMarkup)) {
      found = attempt;
      return;
    }
  }
  found.result = is_optional ? Result::yes : Result::no;
}

}  // namespace

Match match(const Pattern& pattern, std::string_view text) {
  Match found{.result = Result::yes};
  for (auto piece = pattern.begin(); found && piece != pattern.end(); ++piece) extend(*piece, text, found);
  return found;
}

Match match(const Spellings& spellings, std::string_view text) {
  Match found;
  extend(spellings, text, found);
  return found;
}

std::string spell(const Pattern& pattern, std::string_view name) {
  std::string text;
  for (const Spellings& spellings : pattern) text += spellings.front();
  if (const std::size_t at = text.find('$'); at != std::string::npos) text.replace(at, 1, name);
  return text;
}

std::string mark(std::string_view token_name) { return kTokenBegin + std::string(token_name) + kTokenEnd; }

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace bolide::reply
