// A checkpoint's tokenizer and chat template, either of which it may lack. Usable from many threads at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bolide/request.h"
#include "text/chat/chat_template.h"
#include "text/reply/reply_format.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/gguf/gguf.h"

namespace bolide {

struct EncodedPrompt {
  // Drops all but the last `count` tokens.
  void keep_last(std::int64_t count);

  std::vector<Token> tokens;
  std::optional<std::string> text;     // What was tokenized, if anything was.
  std::shared_ptr<reply::Plan> reply;  // How to read the answer, if that was asked for.
};

// The two halves of a TextModel, read from a folder or a GGUF file.
class TextSource {
 public:
  explicit TextSource(std::filesystem::path path);

  std::optional<Tokenizer> tokenizer() const;
  std::optional<ChatTemplate> chat_template() const;

 private:
  std::filesystem::path path_;
  std::optional<gguf::TextFiles> embedded_;
};

class TextModel {
 public:
  TextModel(const TextSource& source, bool parse_control_tokens);

  const std::optional<Tokenizer>& tokenizer() const { return tokenizer_; }
  bool has_chat_template() const { return template_.has_value(); }

  // Text that is sure to have more tokens than `max_context` is refused without being tokenized.
  EncodedPrompt encode(Prompt prompt, std::optional<std::int64_t> max_context, bool add_special_tokens = true,
                       const std::optional<ReplyOptions>& reply = std::nullopt) const;
  std::string spell(std::span<const Token> tokens, bool skip_special_tokens = false) const;
  // Without a tokenizer, a token reads as a space and its id.
  std::string token_bytes(Token token) const;

 private:
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatTemplate> template_;
  std::optional<ReplyFormat> reply_format_;
  bool parse_control_tokens_;
};

}  // namespace bolide
