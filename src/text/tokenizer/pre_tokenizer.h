// Splits normalized text into the words that the model sees, and respells them in its alphabet.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/prompt_text.h"
#include "text/tokenizer/document.h"

namespace bolide::tokenization {

// May be reused, to save allocating.
struct Words {
  std::vector<std::string_view> list;  // None is empty.
  bool starts_input = false;           // As in Segment, of the first word.

  // Working memory. A stage reads the first of each pair and writes the second.
  std::vector<std::string_view> next_list;
  std::vector<char> storage;
  std::vector<char> next_storage;
  std::vector<ByteRange> matches;
};

class PreTokenizer {
 public:
  explicit PreTokenizer(const Node& pre_tokenizer);

  void split(std::string_view text, bool starts_input, Words& words) const;
  bool keeps_all_text() const { return keeps_all_text_; }
  // Whether words come out in the byte alphabet.
  bool is_byte_level() const { return is_byte_level_; }

 private:
  void read_stage(std::string_view type, const Node& stage);

  std::vector<std::function<void(Words&)>> stages_;
  bool keeps_all_text_ = true;
  bool is_byte_level_ = false;
};

// The settings that the Metaspace pre-tokenizer and decoder share.
struct Metaspace {
  enum class Prepend { always, first, never };

  explicit Metaspace(const Node& stage);

  std::string marker;
  Prepend prepend;
};

}  // namespace bolide::tokenization
