// What a chat template hands to a tokenizer.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace bolide {

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

struct PromptText {
  std::string text;
  // Ranges that came from users, in order and disjoint. No control token is recognised that overlaps one.
  std::vector<ByteRange> literal;
};

}  // namespace bolide
