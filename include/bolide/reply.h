// A chat's answer taken apart into content, reasoning and tool calls, whatever format the model writes them in.
#pragma once

#include <string>

namespace bolide {

enum class ToolChoice { automatic, none, required };

// The tools are the Chat's, in OpenAI's shape: [{"type": "function", "function": {"name", "parameters"}}].
struct ReplyOptions {
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string tool_name;  // With `required`, the one tool that must be called, once. Empty for any.
  bool parallel_calls = true;
  // Introduces the tools to a model whose template knows none. Empty for the default.
  std::string tool_prompt;
};

// A call is one `call`, then `arguments` that join to a valid JSON object, then `call_end`, with nothing in between,
// however the reply ends. Neighbouring events of one kind of text may be joined.
struct ReplyEvent {
  enum class Kind { content, reasoning, call, arguments, call_end };

  Kind kind = Kind::content;
  std::string text;  // Valid UTF-8. For `call`, the tool's name. Empty only for `call_end`.
  std::string id;    // For `call`, in the shape that the model's template demands.
  // For `call_end`: the model broke off or went wrong, and the arguments were closed where it did.
  bool incomplete = false;

  bool operator==(const ReplyEvent&) const = default;
};

}  // namespace bolide
