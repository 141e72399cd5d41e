// A checkpoint's chat template, which turns a conversation into the prompt that the model was trained on. The text
// equals that of transformers' apply_chat_template. A ChatTemplate is immutable, and usable from many threads at once.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "bolide/request.h"
#include "text/prompt_text.h"

namespace bolide {

class ChatTemplate {
 public:
  // Empty if the checkpoint has no template. A template that cannot be read or parsed is reported by `render`, so that
  // the model still serves plain prompts.
  static std::optional<ChatTemplate> load(const std::filesystem::path& folder);
  // From the contents of a tokenizer_config.json, which messages call `file`.
  static std::optional<ChatTemplate> from_config(std::string_view config_json, const std::string& file);

  // The result holds whatever special tokens the model wants, BOS included, and marks the bytes that came from `chat`
  // as literal. A conversation that the template refuses is an invalid_argument. `now` is what strftime_now sees.
  PromptText render(const Chat& chat,
                    std::chrono::system_clock::time_point now = std::chrono::system_clock::now()) const;
  // Whether the template's source holds this text.
  bool mentions(std::string_view text) const;

 private:
  struct State;

  explicit ChatTemplate(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace bolide
