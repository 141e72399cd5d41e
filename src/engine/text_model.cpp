#include "engine/text_model.h"

#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "core/portable.h"
#include "weights/gguf/names.h"

namespace bolide {

void EncodedPrompt::keep_last(std::int64_t count) {
  if (std::ssize(tokens) <= count) return;
  tokens.erase(tokens.begin(), tokens.end() - count);
  text.reset();
}

TextSource::TextSource(std::filesystem::path path) : path_(std::move(path)) {
  if (gguf::is_file(path_)) embedded_ = gguf::read_text_files(path_);
}

std::optional<Tokenizer> TextSource::tokenizer() const {
  if (embedded_ ? embedded_->tokenizer.empty() : !Tokenizer::exists_in(path_)) return std::nullopt;
  return embedded_ ? Tokenizer(embedded_->tokenizer, embedded_->tokenizer_config, path_.string()) : Tokenizer(path_);
}

std::optional<ChatTemplate> TextSource::chat_template() const {
  return embedded_ ? ChatTemplate::from_config(embedded_->tokenizer_config, path_.filename().string())
                   : ChatTemplate::load(path_);
}

TextModel::TextModel(const TextSource& source, bool parse_control_tokens)
    : tokenizer_(source.tokenizer()), template_(source.chat_template()), parse_control_tokens_(parse_control_tokens) {
  if (!tokenizer_ || !template_) return;
  reply_format_.emplace(*template_, *tokenizer_);
  log(LogLevel::info, "reading tool calls in the {} format", reply_format_->name());
}

EncodedPrompt TextModel::encode(Prompt prompt, std::optional<std::int64_t> max_context, bool add_special_tokens,
                                const std::optional<ReplyOptions>& reply) const {
  if (reply && !std::holds_alternative<Chat>(prompt)) {
    fail(ErrorCode::invalid_argument, "only the answer to a chat can be read as a reply, but the prompt is no chat");
  }
  if (auto* tokens = std::get_if<std::vector<Token>>(&prompt)) return {.tokens = std::move(*tokens)};
  if (!tokenizer_) fail(ErrorCode::unsupported, "the model has no tokenizer.json, so a prompt must be token ids");

  auto* chat = std::get_if<Chat>(&prompt);
  if (chat && !template_) {
    fail(ErrorCode::unsupported, "the model has no chat template, so it takes a plain prompt and not messages");
  }
  auto plan = reply ? std::make_shared<reply::Plan>(reply_format_->prepare(*chat, *reply)) : nullptr;
  PromptText input = chat ? template_->render(*chat) : PromptText{.text = std::get<std::string>(std::move(prompt))};
  if (plan) reply_format_->read_prompt(input.text, *plan);
  if (parse_control_tokens_) input.literal.clear();

  if (const auto widest = tokenizer_->max_bytes_per_token(); widest && max_context) {
    if (const auto fewest = static_cast<std::int64_t>(divide_up(input.text.size(), *widest)); fewest > *max_context) {
      fail(ErrorCode::context_overflow,
           "this model's maximum context length is {} tokens, but the prompt of {} bytes has at least {}", *max_context,
           input.text.size(), fewest);
    }
  }
  std::vector<Token> tokens =
      tokenizer_->encode(input.text, {.add_special_tokens = add_special_tokens && !chat, .literal = input.literal});
  return {.tokens = std::move(tokens), .text = std::move(input.text), .reply = std::move(plan)};
}

std::string TextModel::spell(std::span<const Token> tokens, bool skip_special_tokens) const {
  if (tokenizer_) return tokenizer_->decode(tokens, {.skip_special_tokens = skip_special_tokens});
  std::string text;
  for (const Token token : tokens) text += token_bytes(token);
  return text;
}

std::string TextModel::token_bytes(Token token) const {
  return tokenizer_ ? std::string(tokenizer_->token_bytes(token)) : fmt::format(" {}", token);
}

}  // namespace bolide
