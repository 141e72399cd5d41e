// Reads a request to /v1/responses. Nothing is stored, so each one carries its whole conversation.
#include "server/controls.h"
#include "server/json_writer.h"
#include "server/openai/request.h"
#include "server/openai/responses.h"
#include "server/transcript.h"

namespace bolide::server::openai {
namespace {

constexpr std::string_view kCustomToolSchema =
    R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})";

std::string flat_name(const std::string& name_space, const std::string& name) {
  return name_space.empty() ? name : name_space + (name_space.ends_with("__") ? "" : "__") + name;
}

std::string read_flat_name(Fields& fields) {
  const std::string name = *fields["name"].required().string();
  return flat_name(fields["namespace"].string().value_or(""), name);
}

std::string read_item_text(const Field& field) { return read_text(field, {"input_text", "output_text", "refusal"}); }

void read_item(const Field& field, Transcript& transcript) {
  Fields item(field);
  const std::string type = item["type"]
                               .one_of({"message", "reasoning", "function_call", "function_call_output",
                                        "custom_tool_call", "custom_tool_call_output"})
                               .value_or("message");
  if (type == "message") {
    const std::string role = *item["role"].required().one_of({"system", "developer", "user", "assistant"});
    transcript.turn_of(role == "developer" ? "system" : role).add_text(read_item_text(item["content"]));
  } else if (type == "reasoning") {
    // A summary, and what another server encrypted, are not the model's words.
    item.ignore({"summary", "encrypted_content"});
    if (const Field content = item["content"]) {
      transcript.turn_of("assistant").reasoning += read_text(content, {"reasoning_text", "text"});
    }
  } else if (type.ends_with("_output")) {
    std::string id = *item["call_id"].required().string();
    transcript.add_result(std::move(id), read_item_text(item["output"]));
    item.ignore({"name", "namespace"});
  } else {
    const std::string id = *item["call_id"].required().string(), name = read_flat_name(item);
    transcript.turn_of("assistant")
        .add_call(id, name,
                  type == "function_call" ? *item["arguments"].required().string()
                                          : JsonObject().text("input", *item["input"].required().string()).str());
    item.ignore({"parsed_arguments"});
  }
  item.ignore({"id", "status", "phase", "caller"});
  item.finish();
}

std::vector<Message> read_input(Fields& fields) {
  Transcript transcript;
  const std::string instructions = fields["instructions"].string().value_or("");
  if (!instructions.empty()) transcript.turn_of("system").add_text(instructions);
  const Field input = fields["input"].required();
  if (input.is_string()) {
    transcript.turn_of("user").add_text(*input.string());
  } else {
    for (const Field& item : input.elements(kMaxMessages)) read_item(item, transcript);
  }
  std::vector<Message> messages = transcript.messages();
  if (messages.empty()) input.refuse("must not be empty");
  return messages;
}

// Gathers the tools for the model, and remembers how they were declared.
class ToolReader {
 public:
  Toolbox toolbox;
  std::map<std::string, DeclaredTool> declared;

  // Returns the tools as a response lists them. Those that OpenAI runs itself, such as web_search, are left out:
  // agents offer them to every server.
  std::string read_all(const Field& field) {
    std::vector<std::string> listed;
    for (const Field& element : field.elements(kMaxTools)) {
      Fields tool(element);
      const std::string type = *tool["type"].required().string();
      if (type == "namespace") {
        const std::string name_space = *tool["name"].required().string();
        for (const Field& inner : tool["tools"].required().elements(kMaxTools)) read_one(inner, name_space);
        listed.push_back(element.json());
      } else if (type == "function" || type == "custom") {
        listed.push_back(read_one(element, ""));
      }
    }
    return json_array(listed);
  }

 private:
  std::string read_one(const Field& field, const std::string& name_space) {
    Fields tool(field);
    DeclaredTool declaration{.name = *tool["name"].required().string(),
                             .name_space = name_space,
                             .is_custom = tool["type"].required().one_of({"function", "custom"}) == "custom"};
    const std::string name = flat_name(name_space, declaration.name);
    std::string description = tool["description"].string().value_or("");
    std::string listed = field.json();
    if (declaration.is_custom) {
      const auto grammar = Fields(tool["format"])["definition"].string();
      if (grammar) description += "\n\nThe input must follow this grammar:\n" + *grammar;
      toolbox.add(name, description, kCustomToolSchema);
    } else {
      toolbox.add(name, description, tool["parameters"].object_json());
      JsonObject absent;
      for (const char* required : {"parameters", "strict"}) {
        if (!tool.contains(required)) absent.json(required, "null");
      }
      listed = absent.merge(listed).str();
    }
    if (declared.size() == kMaxTools) field.refuse("is beyond the limit of " + std::to_string(kMaxTools) + " tools");
    if (!declared.emplace(name, std::move(declaration)).second) tool["name"].refuse("is the name of another tool");
    tool.ignore({"strict", "defer_loading", "output_schema", "allowed_callers"});
    tool.finish();
    return listed;
  }
};

void read_response_tool_choice(const Field& field, Toolbox& tools, ReplyOptions& options) {
  if (!field) return;
  if (field.is_string()) return void(set_tool_choice(*field.one_of({"auto", "none", "required"}), options));
  Fields choice(field);
  if (choice["type"].required().one_of({"function", "custom", "allowed_tools"}) == "allowed_tools") {
    set_tool_choice(*choice["mode"].required().one_of({"auto", "required"}), options);
    std::vector<std::string> names;
    for (const Field& element : choice["tools"].required().elements(kMaxTools)) {
      Fields tool(element);
      names.push_back(read_flat_name(tool));
    }
    tools.keep_only(names, field);
  } else {
    options.tool_choice = ToolChoice::required;
    options.tool_name = read_flat_name(choice);
  }
  choice.finish();
}

// Reasoning comes whole and in plain text, whatever summary is asked for.
std::string read_reasoning(Fields& fields) {
  Fields reasoning(fields["reasoning"]);
  std::string variables = read_template_variables(fields, reasoning["effort"]);
  reasoning.ignore({"summary", "generate_summary"});
  reasoning.finish({{"context", R"("auto")"}, {"mode", R"("standard")"}});
  return variables;
}

void check_extras(Fields& fields) {
  // The others ask for details of what never occurs here.
  for (const Field& extra : fields["include"].elements(kMaxParts)) {
    if (extra.string() != "message.output_text.logprobs") continue;
    extra.refuse("is not supported: chat completions give log-probabilities", ErrorCode::unsupported);
  }
  for (const char* stored : {"previous_response_id", "conversation"}) {
    if (!fields[stored]) continue;
    fields[stored].refuse("is not supported, because nothing is stored: send the whole conversation as 'input'",
                          ErrorCode::unsupported);
  }
  for (const auto& [name, value] : fields["metadata"].members(kMaxParts)) value.string();
  ignore_bookkeeping(fields);
  fields.ignore({"stream_options", "max_tool_calls", "client_metadata"});
  fields.finish({{"background", "false"}, {"truncation", R"("disabled")"}, {"top_logprobs", "0"}});
}

}  // namespace

ResponseCall read_response_call(const Exchange& exchange, const Field& body) {
  Fields fields(body);
  ResponseCall call{.model = read_model(exchange, fields)};
  Request& request = call.job.settings;
  Chat chat{.messages = read_input(fields), .variables_json = read_reasoning(fields)};

  ToolReader tools;
  JsonObject settings;
  settings.json("tools", tools.read_all(fields["tools"]));
  ReplyOptions& options = request.reply.emplace();
  const Field choice = fields["tool_choice"];
  read_response_tool_choice(choice, tools.toolbox, options);
  options.parallel_calls = fields["parallel_tool_calls"].boolean().value_or(true);
  chat.tools_json = tools.toolbox.json();
  call.tools = std::move(tools.declared);
  call.job.prompts.emplace_back(std::move(chat));

  request.max_tokens = fields["max_output_tokens"].integer();
  read_controls(fields, call.model.engine.model(), request);
  Fields text(fields["text"]);
  read_format(text["format"], request);
  text.finish({{"verbosity", R"("medium")"}});
  call.job.stream = fields["stream"].boolean().value_or(false);
  check_extras(fields);

  settings.json("tool_choice", choice ? choice.json() : R"("auto")");
  settings.json("parallel_tool_calls", options.parallel_calls ? "true" : "false");
  for (const char* name : {"instructions", "metadata", "temperature", "top_p", "max_output_tokens", "reasoning"}) {
    settings.json(name, fields[name].json());
  }
  if (fields["text"]) settings.json("text", fields["text"].json());
  call.settings_json = settings.json("store", "false").str();
  return call;
}

}  // namespace bolide::server::openai
