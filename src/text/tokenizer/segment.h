// A stretch of text on its way through the tokenizer, and the one way to change it.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/prompt_text.h"

namespace bolide::tokenization {

struct Segment {
  std::string_view text;
  std::vector<ByteRange> literal = {};  // As in PromptText.
  bool starts_input = false;            // Its first character is, or was made from, the first of the whole input.
  std::unique_ptr<const std::string> storage = {};  // Holds the text once it has been changed.
};

// Changes a segment from left to right, and keeps its literal ranges around the same content. What is not changed is
// not copied.
class Rewriter {
 public:
  explicit Rewriter(Segment& segment) : segment_(segment) {}

  // Positions are in the old text, which stays as it is until `finish`.
  void replace(ByteRange range, std::string_view replacement);
  void finish();

 private:
  void copy_until(std::size_t position);
  // Of the literal ranges' edges, the first that has not been moved yet. Null if all have.
  std::size_t* next_edge();

  Segment& segment_;
  std::string out_;
  std::size_t consumed_ = 0;
  std::size_t edges_moved_ = 0;
  bool changed_ = false;
};

// Chained stages could otherwise double a text again and again.
void check_growth(std::size_t original_size, std::size_t size);

}  // namespace bolide::tokenization
