// Reads one object, array or string. Valid JSON passes byte for byte. What models write by mistake, or by design, is
// put right: raw line breaks and unknown escapes in strings, a trailing comma, bare keys and words, and Python's
// literals.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/reply/argument_reader.h"

namespace bolide::reply {

void append_escaped(std::string_view text, std::string& json);
// As JSON, if the word is a number, or true, false or null in JSON's spelling or Python's.
std::optional<std::string_view> json_literal(std::string_view word);

class JsonReader final : public ArgumentReader {
 public:
  // The text must start with a bracket or a quote. Between two of `raw_quote`, if it is not empty, a string has no
  // escapes.
  explicit JsonReader(std::string_view raw_quote = {}) : raw_quote_(raw_quote) {}

  std::size_t read(std::string_view text, bool ended, std::string& json) override;

 private:
  enum class Expected { key, colon, value, comma };
  enum class Inside { nothing, string, raw_string, word };

  // Each returns the bytes that it consumed, or nothing if it needs more.
  std::optional<std::size_t> read_structure(std::string_view text, bool ended, std::string& json);
  std::optional<std::size_t> read_string(std::string_view text, bool ended, std::string& json);
  std::size_t read_word(char byte, std::string& json);

  void end_scalar(std::string& json);
  void end_container(std::string& json);
  void break_off(std::string& json);

  std::string_view raw_quote_;
  Expected expected_ = Expected::value;
  Inside inside_ = Inside::nothing;
  char quote_ = '"';
  std::string closers_;  // Of the open containers.
  std::string word_;
  std::string held_;  // A comma and the space after it, until a member follows.
};

}  // namespace bolide::reply
