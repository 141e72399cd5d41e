#include "text/reply/history.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.h"
#include "core/json.h"
#include "text/reply/call_ids.h"

namespace bolide::reply {
namespace {

struct Turn {
  std::string role;
  std::string content;
  Json fields = Json::object();

  bool has_calls() const { return role == "assistant" && fields.contains("tool_calls"); }
};

// Empty unless the member is a string.
std::string string_in(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

const Json& function_of(const Json& call) { return call.contains("function") ? call["function"] : call; }

// Templates ask whether a field is there, so an empty one must go.
Turn read_turn(Message& message, std::size_t index) {
  Turn turn{std::move(message.role), std::move(message.content)};
  if (message.fields_json.empty()) return turn;
  const std::string what = fmt::format("fields_json of messages[{}]", index);
  turn.fields = parse_json(message.fields_json, what, ErrorCode::invalid_argument);
  if (!turn.fields.is_object()) fail(ErrorCode::invalid_argument, "{} must be a JSON object", what);
  for (const char* key : {"content", "tool_calls", "reasoning", "reasoning_content", "thinking"}) {
    if (turn.fields.contains(key) && turn.fields[key].empty()) turn.fields.erase(key);
  }
  if (turn.has_calls() &&
      (!turn.fields["tool_calls"].is_array() || !std::ranges::all_of(turn.fields["tool_calls"], &Json::is_object))) {
    fail(ErrorCode::invalid_argument, "tool_calls of messages[{}] must be an array of objects", index);
  }
  return turn;
}

void name_reasoning(Turn& turn, const CallSyntax& syntax) {
  constexpr const char* kNames[] = {"reasoning_content", "reasoning", "thinking"};
  std::string reasoning;
  for (const char* name : kNames) {
    if (reasoning.empty()) reasoning = string_in(turn.fields, name);
  }
  if (reasoning.empty()) return;
  // This template refuses a call with both, and shows either as reasoning.
  if (syntax.has_channels() && turn.has_calls() && !turn.content.empty()) {
    reasoning += "\n\n" + std::exchange(turn.content, {});
  }
  for (const char* name : kNames) turn.fields[name] = reasoning;
}

int reshape_ids(std::vector<Turn>& turns, IdShape shape) {
  std::map<std::string, std::string> reshaped;
  int calls = 0;
  for (Turn& turn : turns) {
    if (turn.role == "tool" && shape != IdShape::any) {
      const std::string id = string_in(turn.fields, "tool_call_id");
      turn.fields["tool_call_id"] = reshaped.contains(id) ? reshaped[id] : reshape_call_id(shape, id, "unknown", calls);
    }
    if (!turn.has_calls()) continue;
    for (Json& call : turn.fields["tool_calls"]) {
      const std::string id = string_in(call, "id");
      call["id"] = reshaped[id] = reshape_call_id(shape, id, string_in(function_of(call), "name"), calls++);
    }
  }
  return calls;
}

// Gives each call a turn of its own, followed by its result.
std::vector<Turn> separate_calls(std::vector<Turn> turns) {
  std::vector<Turn> separated;
  for (auto next = turns.begin(); next != turns.end();) {
    Turn turn = std::move(*next++);
    if (!turn.has_calls()) {
      separated.push_back(std::move(turn));
      continue;
    }
    std::multimap<std::string, Turn> results;
    for (; next != turns.end() && next->role == "tool"; ++next) {
      results.emplace(string_in(next->fields, "tool_call_id"), std::move(*next));
    }
    Json calls = std::move(turn.fields["tool_calls"]);
    for (Json& call : calls) {
      const auto [result, end] = results.equal_range(string_in(call, "id"));
      turn.fields["tool_calls"] = Json::array({std::move(call)});
      separated.push_back(std::exchange(turn, {.role = "assistant"}));
      if (result != end) separated.push_back(std::move(results.extract(result).mapped()));
    }
    for (auto& [id, result] : results) separated.push_back(std::move(result));
  }
  return separated;
}

// Templates drop all that comes before </think> in a message. In JSON its slash may be escaped.
std::string hide_end_of_reasoning(std::string_view json) {
  std::string hidden;
  for (std::size_t at = 0; (at = json.find("</think>")) != std::string_view::npos; json.remove_prefix(at + 1)) {
    hidden.append(json.substr(0, at + 1)) += '\\';
  }
  return hidden.append(json);
}

// For a template that knows only users and assistants, and may insist that they alternate.
std::vector<Turn> spell_out_calls(std::vector<Turn> turns, const CallShape& shape) {
  std::vector<Turn> spelled;
  bool follows_result = false;
  for (Turn& turn : turns) {
    if (turn.has_calls()) {
      for (const Json& call : turn.fields["tool_calls"]) {
        const Json arguments =
            function_of(call).contains("arguments") ? function_of(call)["arguments"] : Json::object();
        const std::string text =
            hide_end_of_reasoning(arguments.is_string() ? arguments.get<std::string>() : arguments.dump());
        turn.content += (turn.content.empty() ? "" : "\n") + spell(shape.head, string_in(function_of(call), "name")) +
                        (text.empty() ? "{}" : text) + spell(shape.tail, {});
      }
      turn.fields.erase("tool_calls");
    }
    const bool is_result = turn.role == "tool";
    if (is_result) turn = {"user", "The function returned:\n" + turn.content};
    if (follows_result && turn.role == "user" && turn.fields.empty()) {
      spelled.back().content += "\n\n" + turn.content;
    } else {
      spelled.push_back(std::move(turn));
    }
    follows_result = is_result;
  }
  return spelled;
}

}  // namespace

int adapt_history(std::vector<Message>& messages, const CallSyntax& syntax) {
  std::vector<Turn> turns;
  for (Message& message : messages) turns.push_back(read_turn(message, turns.size()));
  for (Turn& turn : turns) name_reasoning(turn, syntax);
  const int calls = reshape_ids(turns, syntax.ids);
  if (syntax.is_single) turns = separate_calls(std::move(turns));
  if (syntax.is_fallback()) turns = spell_out_calls(std::move(turns), syntax.shapes.front());
  messages.clear();
  for (Turn& turn : turns) {
    if (syntax.wants_null_content && turn.has_calls() && turn.content.empty()) turn.fields["content"] = nullptr;
    messages.push_back({.role = std::move(turn.role),
                        .content = std::move(turn.content),
                        .fields_json = turn.fields.empty() ? "" : turn.fields.dump()});
  }
  return calls;
}

}  // namespace bolide::reply
