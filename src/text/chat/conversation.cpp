#include "text/chat/conversation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json.h"

namespace bolide::jinja {
namespace {

// These count as the template's own text, so that '<|' + role + '|>' makes a control token. Any word would not do:
// a role called "end" would close the turn.
constexpr std::string_view kOrdinaryRoles[] = {"system",   "developer", "user",  "assistant",   "tool",
                                               "function", "ipython",   "model", "observation", "human"};

// Arguments of apply_chat_template, which a variable of the same name would appear to set.
constexpr std::string_view kReservedVariables[] = {"messages", "tools", "add_generation_prompt", "chat_template",
                                                   "continue_final_message"};

Value literal_string(std::string_view text) { return Value::string(Text(text, true)); }

Value convert(const Json& json) {
  if (json.is_string()) return literal_string(json.get_ref<const std::string&>());
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_unsigned()) return Value::integer(json.get<std::uint64_t>());
  if (json.is_number_integer()) return Value::integer(json.get<std::int64_t>());
  if (json.is_number_float()) return Value::real(json.get<double>());
  if (json.is_array()) {
    Items items;
    for (const Json& item : json.get_ref<const Json::array_t&>()) items.push_back(convert(item));
    return Value::list(std::move(items));
  }
  if (!json.is_object()) return Value::none();
  Dict members;
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>())
    members.set(literal_string(key), convert(value));
  return Value::dict(std::move(members));
}

Value object_from_json(std::string_view json, std::string_view what) {
  if (json.empty()) return Value::dict({});
  Value object = value_from_json(json, what, ErrorCode::invalid_argument);
  if (!object.is(Kind::dict)) {
    fail(ErrorCode::invalid_argument, "{} must be a JSON object, found {}", what, object.type_name());
  }
  return object;
}

// The OpenAI protocol carries a call's arguments as a string of JSON, and templates expect an object.
Value decode_arguments(const Value& call, std::size_t message) {
  if (!call.is(Kind::dict)) return call;
  Dict members = call.members();
  if (const Value* function = members.find("function")) members.set("function", decode_arguments(*function, message));
  if (const Value* arguments = members.find("arguments"); arguments && arguments->is_string()) {
    const std::string what = fmt::format("'arguments' of a tool call in messages[{}]", message);
    members.set("arguments", object_from_json(arguments->view(), what));
  }
  return Value::dict(std::move(members));
}

Value convert_message(const Message& message, std::size_t index) {
  Dict members;
  members.set("role", literal_string(message.role));
  members.set("content", literal_string(message.content));
  const Value fields = object_from_json(message.fields_json, fmt::format("fields_json of messages[{}]", index));
  for (const auto& [key, value] : fields.members().entries()) members.set(key, value);

  if (const Value& role = *members.find("role"); role.is_string() && std::ranges::count(kOrdinaryRoles, role.view())) {
    members.set("role", Value::string(role.view()));
  }
  if (const Value* calls = members.find("tool_calls"); calls && calls->is(Kind::list)) {
    Items decoded;
    for (const Value& call : calls->items()) decoded.push_back(decode_arguments(call, index));
    members.set("tool_calls", Value::list(std::move(decoded)));
  }
  return Value::dict(std::move(members));
}

Value convert_tools(std::string_view json) {
  if (json.empty()) return Value::none();
  Value tools = value_from_json(json, "the list of tools", ErrorCode::invalid_argument);
  if (!tools.is(Kind::list) ||
      !std::ranges::all_of(tools.items(), [](const Value& tool) { return tool.is(Kind::dict); })) {
    fail(ErrorCode::invalid_argument, "the list of tools must be a JSON array of objects");
  }
  return tools;
}

}  // namespace

Value value_from_json(std::string_view json, std::string_view what, ErrorCode code) {
  return convert(parse_json(json, what, code));
}

void add_conversation(Dict& variables, const Chat& chat) {
  if (chat.messages.empty()) fail(ErrorCode::invalid_argument, "a chat needs at least one message");
  Items messages;
  for (const Message& message : chat.messages) messages.push_back(convert_message(message, messages.size()));
  variables.set("messages", Value::list(std::move(messages)));
  variables.set("tools", convert_tools(chat.tools_json));
  variables.set("documents", Value::none());
  variables.set("add_generation_prompt", Value::boolean(chat.add_generation_prompt));

  const Value given = object_from_json(chat.variables_json, "the set of template variables");
  for (const auto& [name, value] : given.members().entries()) {
    if (std::ranges::count(kReservedVariables, name.view()) > 0) {
      fail(ErrorCode::invalid_argument, "'{}' cannot be set as a template variable", name.view());
    }
    variables.set(name, value);
  }
}

}  // namespace bolide::jinja
