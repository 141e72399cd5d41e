#include "server/anthropic/request.h"

#include "server/controls.h"
#include "server/transcript.h"

namespace bolide::server::anthropic {
namespace {

// Claude Code opens its system prompt with a block that differs in every request, and would defeat the prefix cache.
constexpr std::string_view kAttribution = "x-anthropic-billing-header:";

void read_block(const Field& field, const std::string& role, Transcript& transcript) {
  Fields block(field);
  const Field kind = block["type"].required();
  const std::string type = role == "assistant" ? *kind.one_of({"text", "thinking", "redacted_thinking", "tool_use"})
                           : role == "user"    ? *kind.one_of({"text", "tool_result"})
                                               : *kind.one_of({"text"});
  if (type == "text") {
    const std::string text = *block["text"].required().string();
    if (role != "system" || !text.starts_with(kAttribution)) transcript.turn_of(role).add_text(text);
    block.ignore({"citations", "parsed_output"});
  } else if (type == "thinking") {
    transcript.turn_of(role).reasoning += *block["thinking"].required().string();
    block.ignore({"signature"});
  } else if (type == "redacted_thinking") {
    block.ignore({"data"});
  } else if (type == "tool_use") {
    const std::string id = *block["id"].required().string(), name = *block["name"].required().string();
    transcript.turn_of(role).add_call(id, name, block["input"].required().object_json());
    block.ignore({"caller"});
  } else {
    const Field content = block["content"];
    const std::string text = content ? read_text(content, {"text"}) : "";
    const bool failed = block["is_error"].boolean().value_or(false);
    transcript.add_result(*block["tool_use_id"].required().string(), failed ? "Error: " + text : text);
  }
  block.ignore({"cache_control"});
  block.finish();
}

void read_blocks(const Field& content, const std::string& role, Transcript& transcript) {
  if (content.is_string()) return transcript.turn_of(role).add_text(*content.string());
  if (!content.is_array()) content.refuse_type("a string or an array of content blocks");
  for (const Field& block : content.elements(kMaxParts)) read_block(block, role, transcript);
}

// A system message in the middle stays where it is, so that the turns before it stay cached.
Chat read_conversation(Fields& fields) {
  Transcript transcript;
  if (const Field system = fields["system"]; system && system.json() != R"("")") {
    read_blocks(system, "system", transcript);
  }
  const Field field = fields["messages"].required();
  const std::vector<Field> messages = field.elements(kMaxMessages);
  if (messages.empty()) field.refuse("must not be empty");
  for (const Field& element : messages) {
    Fields message(element);
    const std::string role = *message["role"].required().one_of({"user", "assistant", "system"});
    read_blocks(message["content"], role, transcript);
    message.finish();
  }
  return {.messages = transcript.messages(), .continue_final_message = transcript.ends_in_answer()};
}

std::string read_tools(const Field& field) {
  Toolbox tools;
  for (const Field& element : field.elements(kMaxTools)) {
    Fields tool(element);
    tool["type"].one_of({"custom"});
    std::string name = *tool["name"].required().string(), description = tool["description"].string().value_or("");
    if (const Field examples = tool["input_examples"]) description += "\n\nExamples of input: " + examples.json();
    tools.add(std::move(name), description, tool["input_schema"].required().object_json());
    tool.ignore({"cache_control", "strict", "defer_loading", "eager_input_streaming", "allowed_callers"});
    tool.finish();
  }
  return tools.json();
}

ReplyOptions read_tool_choice(const Field& field) {
  ReplyOptions options;
  if (!field) return options;
  Fields choice(field);
  const std::string type = *choice["type"].required().one_of({"auto", "none", "any", "tool"});
  if (!set_tool_choice(type, options)) options.tool_choice = ToolChoice::required;
  if (type == "tool") options.tool_name = *choice["name"].required().string();
  options.parallel_calls = !choice["disable_parallel_tool_use"].boolean().value_or(false);
  choice.finish();
  return options;
}

// Thinking is off unless it is asked for. Its budget is only a target in Anthropic's API too.
bool read_thinking(const Field& field) {
  if (!field) return false;
  Fields thinking(field);
  const bool thinks = thinking["type"].required().one_of({"enabled", "adaptive", "disabled"}) != "disabled";
  thinking.ignore({"budget_tokens", "display"});
  thinking.finish();
  return thinks;
}

}  // namespace

Job read_job(Fields& fields, const ModelInfo& model) {
  // As in Anthropic's API, max_tokens may be more than the context has room for.
  Job job{.fit_max_tokens = true, .stream = fields["stream"].boolean().value_or(false)};
  Request& request = job.settings;
  Chat chat = read_conversation(fields);
  chat.tools_json = read_tools(fields["tools"]);
  request.reply = read_tool_choice(fields["tool_choice"]);
  request.max_tokens = fields["max_tokens"].integer();
  read_controls(fields, model, request);

  Fields output(fields["output_config"]);
  chat.variables_json = read_template_variables(fields, output["effort"], read_thinking(fields["thinking"]));
  read_format(output["format"], request);
  read_format(fields["output_format"], request);
  output.finish();
  job.prompts.emplace_back(std::move(chat));

  fields.ignore({"metadata", "service_tier", "speed", "inference_geo", "cache_control", "context_management"});
  fields.finish();
  return job;
}

}  // namespace bolide::server::anthropic
