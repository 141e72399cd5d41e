#include "server/transcript.h"

#include <unordered_set>

#include "server/json_writer.h"

namespace bolide::server {

void Turn::add_text(std::string_view text) { content.append(content.empty() ? "" : "\n") += text; }

void Turn::add_call(std::string_view id, std::string_view tool, std::string_view arguments) {
  JsonObject call;
  call.text("id", id).text("type", "function");
  calls.push_back(call.object("function", JsonObject().text("name", tool).text("arguments", arguments)).str());
}

Message Turn::message() const {
  JsonObject fields;
  if (name) fields.text("name", *name);
  if (!reasoning.empty()) fields.text("reasoning_content", reasoning);
  if (!calls.empty()) fields.json("tool_calls", json_array(calls));
  if (call_id) fields.text("tool_call_id", *call_id);
  return {.role = role, .content = content, .fields_json = fields.empty() ? "" : fields.str()};
}

Turn& Transcript::turn_of(std::string_view role) {
  if (turns_.empty() || turns_.back().role != role) turns_.push_back({.role = std::string(role)});
  return turns_.back();
}

void Transcript::add_result(std::string call_id, std::string content) {
  turns_.push_back({.role = "tool", .content = std::move(content), .call_id = std::move(call_id)});
}

bool Transcript::ends_in_answer() const {
  return !turns_.empty() && turns_.back().role == "assistant" && turns_.back().calls.empty();
}

std::vector<Message> Transcript::messages() const {
  std::vector<Message> messages;
  for (const Turn& turn : turns_) messages.push_back(turn.message());
  return messages;
}

std::string read_text(const Field& field, std::initializer_list<std::string_view> types) {
  if (field.is_string()) return *field.string();
  if (!field.is_array()) field.refuse_type("a string or an array of text parts");
  std::string text;
  std::string_view separator;
  for (const Field& element : field.elements(kMaxParts)) {
    Fields part(element);
    const bool is_refusal = part["type"].required().one_of(types) == "refusal";
    text.append(std::exchange(separator, "\n")) += *part[is_refusal ? "refusal" : "text"].required().string();
    part.ignore({"annotations", "cache_control", "citations", "logprobs", "parsed", "prompt_cache_breakpoint"});
    part.finish();
  }
  return text;
}

void Toolbox::add(std::string name, std::string_view function_json) {
  tools_.emplace_back(std::move(name), JsonObject().text("type", "function").json("function", function_json).str());
}

void Toolbox::add(std::string name, std::string_view description, std::string_view parameters_json) {
  JsonObject function;
  function.text("name", name);
  if (!description.empty()) function.text("description", description);
  if (!parameters_json.empty()) function.json("parameters", parameters_json);
  add(std::move(name), function.str());
}

void Toolbox::keep_only(const std::vector<std::string>& names, const Field& field) {
  const std::unordered_set<std::string_view> kept(names.begin(), names.end());
  std::erase_if(tools_, [&](const auto& tool) { return !kept.contains(tool.first); });
  if (tools_.size() < kept.size()) field.refuse("names a tool that is not in 'tools'");
}

std::string Toolbox::json() const {
  if (tools_.empty()) return "";
  std::string json = "[";
  append_each(json, tools_, [&](const auto& tool) { json += tool.second; });
  return json + ']';
}

bool set_tool_choice(std::string_view word, ReplyOptions& options) {
  if (word != "auto" && word != "none" && word != "required") return false;
  options.tool_choice = word == "auto"   ? ToolChoice::automatic
                        : word == "none" ? ToolChoice::none
                                         : ToolChoice::required;
  return true;
}

std::string read_template_variables(Fields& fields, const Field& effort, std::optional<bool> reasons) {
  const auto level = effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (level && !reasons) reasons = level != "none";
  JsonObject variables;
  if (level && level != "none") variables.text("reasoning_effort", *level);
  if (reasons) {
    // Qwen's templates know the first name, and DeepSeek's the second.
    for (const char* name : {"enable_thinking", "thinking"}) variables.json(name, *reasons ? "true" : "false");
  }
  variables.merge(fields["chat_template_kwargs"].object_json());
  return variables.empty() ? "" : variables.str();
}

}  // namespace bolide::server
