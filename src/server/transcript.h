// Building a Chat, in the one shape that templates know, from what any chat protocol sends.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/fields.h"

namespace bolide::server {

inline constexpr std::size_t kMaxMessages = 100'000;
inline constexpr std::size_t kMaxParts = 10'000;
inline constexpr std::size_t kMaxTools = 4096;

struct Turn {
  std::string role;
  std::string content;
  std::optional<std::string> name;
  std::string reasoning;
  std::vector<std::string> calls;      // As JSON.
  std::optional<std::string> call_id;  // What a tool's result answers.

  // After a line feed, if there is content already.
  void add_text(std::string_view text);
  // `arguments` is a JSON object as text.
  void add_call(std::string_view id, std::string_view tool, std::string_view arguments);
  Message message() const;
};

// For protocols that send an answer in pieces. Neighbours of one role become one turn, as many templates demand.
class Transcript {
 public:
  // The last turn if it has this role, or else a new one.
  Turn& turn_of(std::string_view role);
  void add_result(std::string call_id, std::string content);
  bool ends_in_answer() const;
  std::vector<Message> messages() const;

 private:
  std::vector<Turn> turns_;
};

// A string, or parts of the given types, joined by line feeds.
std::string read_text(const Field& field, std::initializer_list<std::string_view> types);

class Toolbox {
 public:
  // `function_json` is OpenAI's {"name", "description", "parameters"}.
  void add(std::string name, std::string_view function_json);
  // An empty description or schema is left out.
  void add(std::string name, std::string_view description, std::string_view parameters_json);
  // Drops all others. Fails, blaming `field`, if one of the names is not a tool's.
  void keep_only(const std::vector<std::string>& names, const Field& field);
  // For Chat::tools_json.
  std::string json() const;

 private:
  std::vector<std::pair<std::string, std::string>> tools_;  // Names and JSON.
};

// Sets `options` from "auto", "none" or "required". Returns false for any other word.
bool set_tool_choice(std::string_view word, ReplyOptions& options);

// The template's variables: those that say whether and how hard to reason, overridden by `chat_template_kwargs`. An
// `effort` of "none" turns reasoning off, and any other turns it on, unless `reasons` says otherwise.
std::string read_template_variables(Fields& fields, const Field& effort, std::optional<bool> reasons = std::nullopt);

}  // namespace bolide::server
