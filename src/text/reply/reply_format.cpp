#include "text/reply/reply_format.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "text/reply/history.h"

namespace bolide {
namespace {

using namespace reply;

// Without white space. Empty if the template refuses the chat.
std::string render_probe(const ChatTemplate& chat_template, const Chat& chat) {
  try {
    std::string text = chat_template.render(chat).text;
    std::erase_if(text, is_space);
    return text;
  } catch (const Error&) {
    return {};
  }
}

Chat probe_chat(std::string_view details) {
  return {
      .messages = {{.role = "user", .content = "Hello"}},
      .tools_json = fmt::format(R"([{{"type": "function", "function": {{"name": "{}"{}}}}}])", kProbeTool, details)};
}

CallSyntax find_call_syntax(const ChatTemplate& chat_template, Chat chat) {
  const std::string call = fmt::format(
      R"({{"id": "123456789", "type": "function", "function": {{"name": "{}", "arguments": {{"a": "b"}}}}}})",
      kProbeTool);
  chat.messages.push_back({.role = "assistant"});
  std::string text;
  // Some templates fail on null content, and others show calls only with it.
  for (const std::string_view content : {R"("")", "null"}) {
    chat.messages.back().fields_json = fmt::format(R"({{"content": {}, "tool_calls": [{}]}})", content, call);
    text += render_probe(chat_template, chat);
  }
  const std::vector<CallSyntax> syntaxes = call_syntaxes();
  // The fallback's empty signature is always found.
  return *std::ranges::find_if(
      syntaxes, [&](const CallSyntax& syntax) { return text.find(syntax.signature) != std::string::npos; });
}

std::string describe_tools(const Json& definitions, const CallSyntax& syntax, std::string instruction) {
  std::string text = "You can call these functions:\n";
  for (const Json& tool : definitions) text += (tool.contains("function") ? tool["function"] : tool).dump() + "\n";
  if (instruction.empty()) {
    const CallShape& shape = syntax.shapes.front();
    instruction = "To call one, answer with exactly this and nothing else:\n" + syntax.open.front() +
                  spell(shape.head, "function_name") + R"({"parameter_name": "value"})" + spell(shape.tail, {}) +
                  syntax.close.front() + "\nIf none is needed, answer as usual.";
  }
  return text + "\n" + instruction + "\n\n";
}

}  // namespace

ReplyFormat::ReplyFormat(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  const Chat chat = probe_chat(R"(, "description": "A tool.", "parameters": {"type": "object", "properties": )"
                               R"({"a": {"type": "string", "description": "A word."}}, "required": ["a"]})");
  calls_ = find_call_syntax(chat_template, chat);
  lists_tools_ = !calls_.is_fallback() && render_probe(chat_template, chat).find(kProbeTool) != std::string::npos;
  takes_bare_tools_ = !render_probe(chat_template, probe_chat("")).empty();
  for (const ReasoningSyntax& syntax : reasoning_syntaxes()) {
    if (!reasoning_ && (chat_template.mentions(syntax.open) || chat_template.mentions(syntax.close)))
      reasoning_ = syntax;
  }

  std::string markup = reasoning_ ? reasoning_->open + "\n" + reasoning_->close : "";
  for (const std::string* text : markup_of(calls_)) markup += "\n" + *text;
  for (const AddedToken& token : tokenizer.added_tokens()) {
    // Some vocabularies add ordinary words, and runs of white space.
    const bool is_control = token.content.size() > 2 &&
                            (token.special || may_begin_markup(token.content[0]) || token.content.starts_with("｜"));
    if (is_control && markup.find(token.content) != std::string::npos) markers_.push_back({token.id, token.content});
  }
}

Plan ReplyFormat::prepare(Chat& chat, const ReplyOptions& options) const {
  Plan plan{.calls = calls_,
            .reasoning = reasoning_,
            .markers = markers_,
            .continues_message = chat.continue_final_message,
            .requires_call = options.tool_choice == ToolChoice::required,
            .is_single = calls_.is_single || !options.parallel_calls || !options.tool_name.empty(),
            .earlier_calls = adapt_history(chat.messages, calls_)};
  offer_tools(chat, options, plan);

  // Our description of the tools spells out the markers, and the model may do the same.
  if (!lists_tools_ && !calls_.has_channels()) {
    for (MarkerToken& marker : plan.markers) {
      marker.is_marked = reasoning_ && (reasoning_->open.starts_with(marker.name) || reasoning_->close == marker.name);
    }
  }
  if (!plan.tools.empty()) {
    for (std::string* text : markup_of(plan.calls)) *text = plan.marked(*text);
  }
  if (!reasoning_) return plan;
  plan.reasoning = {plan.marked(reasoning_->open), plan.marked(reasoning_->close)};
  if (plan.continues_message && !chat.messages.empty()) {
    const std::string_view begun = trim(chat.messages.back().content);
    const bool is_open = begun.starts_with(reasoning_->open) && begun.find(reasoning_->close) == std::string::npos;
    if (is_open) plan.start = ReasoningState::open;
  }
  return plan;
}

void ReplyFormat::offer_tools(Chat& chat, const ReplyOptions& options, Plan& plan) const {
  Json definitions = Json::array();
  if (!chat.tools_json.empty()) {
    definitions = parse_json(std::exchange(chat.tools_json, {}), "the list of tools", ErrorCode::invalid_argument);
  }
  plan.tools = read_tools(definitions);
  if (plan.requires_call && plan.tools.empty()) {
    fail(ErrorCode::invalid_argument, "tool_choice demands a call, but there are no tools");
  }
  if (!options.tool_name.empty()) {
    if (!plan.requires_call) fail(ErrorCode::invalid_argument, "a tool can be named only if a call is required");
    std::erase_if(plan.tools, [&](const auto& tool) { return tool.first != options.tool_name; });
    if (plan.tools.empty()) {
      fail(ErrorCode::invalid_argument, "tool_choice names '{}', which is not among the tools", options.tool_name);
    }
  }
  if (options.tool_choice == ToolChoice::none) plan.tools.clear();
  if (plan.tools.empty()) return;

  std::string introduction = options.tool_prompt.empty() ? "" : options.tool_prompt + "\n\n";
  if (lists_tools_) {
    for (Json& tool : definitions) {
      Json& function = tool.contains("function") ? tool["function"] : tool;
      if (takes_bare_tools_) break;
      if (function["description"].is_null()) function["description"] = "";
      if (function["parameters"].is_null())
        function["parameters"] = {{"type", "object"}, {"properties", Json::object()}};
    }
    chat.tools_json = definitions.dump();
  } else {
    introduction = describe_tools(definitions, calls_, options.tool_prompt);
  }
  if (introduction.empty() || chat.messages.empty()) return;
  // Not every template takes a system message. The first message changes least, so its prefix stays cached.
  const auto first = std::ranges::find(chat.messages, "user", &Message::role);
  (first == chat.messages.end() ? chat.messages.front() : *first).content.insert(0, introduction);
}

void ReplyFormat::read_prompt(std::string_view prompt, Plan& plan) const {
  if (!reasoning_ || plan.continues_message) return;
  prompt = trim(prompt);
  plan.start = prompt.ends_with(reasoning_->open)    ? ReasoningState::open
               : prompt.ends_with(reasoning_->close) ? ReasoningState::closed
                                                     : ReasoningState::may_open;
}

}  // namespace bolide
