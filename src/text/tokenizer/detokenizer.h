// Turns one sequence's tokens into text as they arrive, in constant time a token. Whatever it appends is valid UTF-8,
// and all of it together is decode(context + tokens) less decode(context).
#pragma once

#include <span>
#include <string>

#include "text/tokenizer/tokenizer.h"

namespace bolide {

class Detokenizer {
 public:
  // The tokenizer must outlive this; the context need not. With no context, the text is decode(tokens).
  Detokenizer(const Tokenizer& tokenizer, std::span<const Token> context, const DecodeOptions& options = {});

  // Appends the text that later tokens can no longer change.
  void push(Token token, std::string& out);
  // Appends what was held back, with U+FFFD for an unfinished character. Nothing may be pushed afterwards.
  void finish(std::string& out);

 private:
  const tokenization::Decoder* decoder_;
};

}  // namespace bolide
