#include "engine/text_model.h"

#include <utility>

#include "core/error.h"
#include "core/portable.h"

namespace bolide {

TextModel::TextModel(const std::filesystem::path& folder, bool parse_control_tokens)
    : template_(ChatTemplate::load(folder)), parse_control_tokens_(parse_control_tokens) {
  if (Tokenizer::exists_in(folder)) tokenizer_.emplace(folder);
}

EncodedPrompt TextModel::encode(Prompt prompt, std::optional<std::int64_t> max_context) const {
  if (auto* tokens = std::get_if<std::vector<Token>>(&prompt)) return {.tokens = std::move(*tokens)};
  if (!tokenizer_) fail(ErrorCode::unsupported, "the model has no tokenizer.json, so a prompt must be token ids");

  const auto* chat = std::get_if<Chat>(&prompt);
  if (chat && !template_) {
    fail(ErrorCode::unsupported, "the model has no chat template, so it takes a plain prompt and not messages");
  }
  PromptText input = chat ? template_->render(*chat) : PromptText{.text = std::get<std::string>(std::move(prompt))};
  if (parse_control_tokens_) input.literal.clear();

  if (const auto widest = tokenizer_->max_bytes_per_token(); widest && max_context) {
    if (const auto fewest = static_cast<std::int64_t>(divide_up(input.text.size(), *widest)); fewest > *max_context) {
      fail(ErrorCode::context_overflow,
           "this model's maximum context length is {} tokens, but the prompt of {} bytes has at least {}", *max_context,
           input.text.size(), fewest);
    }
  }
  std::vector<Token> tokens = tokenizer_->encode(input.text, {.add_special_tokens = !chat, .literal = input.literal});
  return {.tokens = std::move(tokens), .text = std::move(input.text)};
}

std::string TextModel::spell(std::span<const Token> tokens) const {
  if (tokenizer_) return tokenizer_->decode(tokens, {.skip_special_tokens = false});
  std::string text;
  for (const Token token : tokens) text += token_bytes(token);
  return text;
}

std::string TextModel::token_bytes(Token token) const {
  return tokenizer_ ? std::string(tokenizer_->token_bytes(token)) : fmt::format(" {}", token);
}

}  // namespace bolide
