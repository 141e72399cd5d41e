// The special tokens that go around a single text.
#pragma once

#include <vector>

#include "bolide/request.h"
#include "text/tokenizer/document.h"

namespace bolide::tokenization {

struct PostProcessor {
  // Every id must be below `size`.
  PostProcessor(const Node& post_processor, Token size);

  std::vector<Token> before;
  std::vector<Token> after;
};

}  // namespace bolide::tokenization
