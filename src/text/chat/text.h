// The strings of a template: UTF-8 that remembers which bytes came from the caller, and Python's operations on it.
// Origin never changes the bytes. A byte that is not valid UTF-8 counts as one character and is copied as it is.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/prompt_text.h"

namespace bolide::jinja {

inline constexpr std::size_t kMaxTextBytes = 64 << 20;
inline constexpr std::size_t kMaxItems = 1 << 20;

void check_item_count(std::size_t count);

class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool literal = false) { append(bytes, literal); }

  std::string_view view() const { return content_.text; }
  std::size_t size() const { return content_.text.size(); }
  const std::vector<ByteRange>& literal() const { return content_.literal; }
  PromptText release() && { return std::move(content_); }

  void append(std::string_view bytes, bool literal = false);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, std::size_t begin, std::size_t end);
  Text slice(std::size_t begin, std::size_t end) const;

 private:
  PromptText content_;
};

struct Character {
  char32_t code;
  std::size_t begin;
  std::size_t end;
};

Character character_at(std::string_view text, std::size_t begin);
Character character_before(std::string_view text, std::size_t end);
std::size_t count_characters(std::string_view text);
// The byte at which character `index` begins, or the size of the text.
std::size_t offset_of_character(std::string_view text, std::size_t index);
void append_character(std::string& out, char32_t code);

bool is_space(char32_t code);
bool is_printable(char32_t code);
// The first byte at or after `begin` that is not white space.
std::size_t skip_spaces(std::string_view text, std::size_t begin);
// The length of `text` without its trailing white space.
std::size_t skip_spaces_backward(std::string_view text);
// Takes linear time whatever the needle, which std::string_view::find does not.
std::size_t find_text(std::string_view text, std::string_view needle, std::size_t begin = 0);

// `rewrite` appends a replacement, which inherits the character's origin, or returns false to keep the character.
Text rewrite_characters(const Text& text, const std::function<bool(Character, std::string&)>& rewrite);

// `title` is Python's str.title, and `words` Jinja's title filter, which starts words at fewer places.
enum class Case { lower, upper, capitalized, title, words };
Text change_case(const Text& text, Case style);
Text escape_html(const Text& text);

enum class Side { left, right, both };
// Strips white space if `characters` is null.
Text strip(const Text& text, const Text* characters, Side side);
// Splits at runs of white space if `separator` is null. `limit` counts the cuts, which are made from `side`.
std::vector<Text> split(const Text& text, const Text* separator, std::size_t limit, Side side);
std::vector<Text> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, std::string_view old, const Text& replacement, std::size_t limit);

}  // namespace bolide::jinja
