// Turns one sequence's tokens into text as they arrive, in constant time a token. Whatever it appends is valid UTF-8,
// and all of it together is decode(context + tokens) less decode(context).
//
// `tokenizers` turns a whole run of <0xNN> tokens into U+FFFD if any of it is invalid, so such a run is held until it
// ends. Lest a stream stall, that is for at most 32 bytes: a longer run that then goes wrong keeps its valid start.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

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
  void take_bytes(std::string_view bytes, std::string& out);
  void take_fallback(char byte, std::string& out);
  void release_run(std::size_t size, std::string& out);
  void end_run(std::string& out);
  void emit(std::string_view text, std::string& out);

  const tokenization::Decoder* decoder_;
  bool skips_special_;
  bool is_first_ = true;
  std::string unfinished_;  // The start of a character.
  std::string run_;         // Fallback bytes that are valid so far.
  bool run_is_broken_ = false;
  std::size_t leading_to_strip_;
  std::size_t trailing_held_ = 0;  // Characters that are stripped if the text ends here.
};

}  // namespace bolide
