// Reads a chat completion's request, as OpenAI's clients and TGI's write it.
#include "server/controls.h"
#include "server/json_writer.h"
#include "server/openai/request.h"
#include "server/transcript.h"

namespace bolide::server::openai {
namespace {

constexpr std::size_t kMaxFunctionMembers = 64;

// TGI's clients send the id as a number, and the arguments as an object.
void read_past_call(const Field& field, Turn& turn) {
  const auto as_text = [](const Field& value) { return value.is_string() ? *value.string() : value.json(); };
  Fields call(field);
  call["type"].one_of({"function"});
  Fields function(call["function"].required());
  const std::string name = *function["name"].required().string();
  const Field id = call["id"], arguments = function.any_of({"arguments", "parameters"});
  turn.add_call(id ? as_text(id) : "", name, arguments ? as_text(arguments) : "{}");
  function.ignore({"description", "parsed_arguments"});
  function.finish();
  call.ignore({"index", "cache_control"});
  call.finish();
}

Message read_message(const Field& field) {
  Fields fields(field);
  Turn turn{.role = *fields["role"].required().one_of({"system", "developer", "user", "assistant", "tool"})};
  if (turn.role == "developer") turn.role = "system";
  turn.name = fields["name"].string();
  const Field content = fields["content"];
  if (content || turn.role != "assistant") turn.content = read_text(content, {"text", "refusal"});
  if (turn.role == "tool") turn.call_id = fields["tool_call_id"].string();
  if (turn.role == "assistant") {
    if (const auto refusal = fields["refusal"].string()) turn.add_text(*refusal);
    // Replies carry both names, and come back as they are.
    turn.reasoning = fields["reasoning_content"].string().value_or(fields["reasoning"].string().value_or(""));
    for (const Field& call : fields["tool_calls"].elements(kMaxTools)) read_past_call(call, turn);
  }
  fields.ignore({"annotations", "cache_control", "parsed", "prompt_cache_breakpoint", "provider_specific_fields"});
  fields.finish({{"tool_calls", "[]"}});
  return turn.message();
}

// The members keep their order, which templates print.
void read_chat_tool(const Field& field, Toolbox& tools) {
  Fields tool(field);
  tool["type"].one_of({"function"});
  const Field function = tool["function"].required();
  Fields known(function);
  std::string name = *known["name"].required().string();
  known["description"].string();
  known["strict"].boolean();
  known.any_of({"parameters", "arguments"}).object_json();
  known.ignore({"return"});
  known.finish();
  JsonObject json;
  for (const auto& [key, value] : function.members(kMaxFunctionMembers)) {
    json.json(key == "arguments" ? "parameters" : key, value.json());
  }
  tools.add(std::move(name), json.str());
  tool.ignore({"cache_control"});
  tool.finish();
}

std::string read_function_name(Fields& fields) {
  Fields function(fields["function"].required());
  return *function["name"].required().string();
}

void read_allowed_tools(const Field& field, Toolbox& tools, ReplyOptions& options) {
  Fields allowed(field.required());
  set_tool_choice(*allowed["mode"].required().one_of({"auto", "required"}), options);
  std::vector<std::string> names;
  for (const Field& element : allowed["tools"].required().elements(kMaxTools)) {
    Fields tool(element);
    names.push_back(read_function_name(tool));
  }
  tools.keep_only(names, field);
  allowed.finish();
}

void read_chat_tool_choice(const Field& field, Toolbox& tools, ReplyOptions& options) {
  if (!field || (field.is_string() && set_tool_choice(*field.string(), options))) return;
  options.tool_choice = ToolChoice::required;
  if (field.is_string()) return void(options.tool_name = *field.string());  // As TGI allows.
  Fields choice(field);
  if (choice["type"].one_of({"function", "allowed_tools"}) == "allowed_tools") {
    read_allowed_tools(choice["allowed_tools"], tools, options);
  } else {
    options.tool_name = read_function_name(choice);
  }
  choice.finish();
}

Chat read_chat(Fields& fields, ReplyOptions& options) {
  Chat chat;
  const Field messages = fields["messages"];
  for (const Field& message : messages.required().elements(kMaxMessages)) {
    chat.messages.push_back(read_message(message));
  }
  if (chat.messages.empty()) messages.refuse("must not be empty");
  chat.variables_json = read_template_variables(fields, fields["reasoning_effort"]);
  chat.add_generation_prompt = fields["add_generation_prompt"].boolean().value_or(true);
  chat.continue_final_message = fields["continue_final_message"].boolean().value_or(false);

  Toolbox tools;
  for (const Field& tool : fields["tools"].elements(kMaxTools)) read_chat_tool(tool, tools);
  read_chat_tool_choice(fields["tool_choice"], tools, options);
  chat.tools_json = tools.json();
  options.parallel_calls = fields["parallel_tool_calls"].boolean().value_or(true);
  options.tool_prompt = fields["tool_prompt"].string().value_or("");
  return chat;
}

std::optional<int> read_logprobs(Fields& fields) {
  const Field top = fields["top_logprobs"];
  const auto count = static_cast<int>(top.integer(0, kMaxTopLogprobs).value_or(0));
  if (fields["logprobs"].boolean().value_or(false)) return count;
  if (count > 0) top.refuse("needs 'logprobs' to be true");
  return std::nullopt;
}

}  // namespace

Call read_chat_completion(const Exchange& exchange, const Field& body) {
  Fields fields(body);
  Call call{.model = read_model(exchange, fields)};
  Request& request = call.job.settings;
  call.job.prompts.emplace_back(read_chat(fields, request.reply.emplace()));
  const auto older = fields["max_tokens"].integer();
  const auto newer = fields["max_completion_tokens"].integer();
  request.max_tokens = newer ? newer : older;
  request.logprobs = read_logprobs(fields);
  read_common_fields(fields, call);
  return call;
}

}  // namespace bolide::server::openai
