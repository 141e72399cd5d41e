// One reply's way from tokens to events. The control tokens that its format uses reach the parser as such, and other
// special tokens are left out, as they are from any text.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bolide/request.h"
#include "text/reply/parser.h"
#include "text/tokenizer/detokenizer.h"

namespace bolide {

class ReplyStream {
 public:
  // The tokenizer and the stop strings must outlive this; the prompt need not.
  ReplyStream(const Tokenizer& tokenizer, std::shared_ptr<const reply::Plan> plan, StopMatcher& stops,
              std::span<const Token> prompt, const DecodeOptions& options = {});

  // Appends events. Returns true if the reply is over: at a stop string, or after the last call that it may make.
  bool push(Token token, std::vector<ReplyEvent>& events);
  // Appends what was held back, and closes an open call. `was_cut` unless the model itself ended the reply.
  void finish(bool was_cut, std::vector<ReplyEvent>& events);
  // With the markers around them.
  std::int64_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  const Tokenizer& tokenizer_;
  std::shared_ptr<const reply::Plan> plan_;
  Detokenizer detokenizer_;
  reply::EventWriter writer_;
  std::unique_ptr<reply::Parser> parser_;
  bool skips_special_;
  std::string piece_;
  std::int64_t reasoning_tokens_ = 0;
};

}  // namespace bolide
