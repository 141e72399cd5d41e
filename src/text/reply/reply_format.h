// A model's way of writing reasoning and tool calls, learnt from its chat template by having it render a call.
// A ReplyFormat is immutable, and usable from many threads at once.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "bolide/request.h"
#include "text/chat/chat_template.h"
#include "text/reply/plan.h"
#include "text/tokenizer/tokenizer.h"

namespace bolide {

class ReplyFormat {
 public:
  ReplyFormat(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  std::string_view name() const { return calls_.name; }

  // Checks the tools and the options, and puts the chat into the form that the template takes.
  reply::Plan prepare(Chat& chat, const ReplyOptions& options) const;
  // Completes the plan once the chat is rendered.
  void read_prompt(std::string_view prompt, reply::Plan& plan) const;

 private:
  void offer_tools(Chat& chat, const ReplyOptions& options, reply::Plan& plan) const;

  reply::CallSyntax calls_;
  std::optional<reply::ReasoningSyntax> reasoning_;
  std::vector<reply::MarkerToken> markers_;
  bool lists_tools_ = false;       // The template shows the model its tools.
  bool takes_bare_tools_ = false;  // Even those without a description or parameters.
};

}  // namespace bolide
