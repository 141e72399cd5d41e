// Appending JSON values to text. Replies are written this way because a tree for every token would cost more than
// sending it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace bolide::server {

// Bytes that are not UTF-8 become U+FFFD.
void append_string(std::string& json, std::string_view text);
void append_integer(std::string& json, std::int64_t value);
// JSON has no infinity, so anything below -9999 is written as that, as OpenAI does.
void append_logprob(std::string& json, float value);

// Writes `items` with `append_item`, with commas between them and without brackets.
template <class Items, class AppendItem>
void append_each(std::string& json, const Items& items, AppendItem append_item) {
  bool first = true;
  for (const auto& item : items) {
    if (!first) json += ',';
    first = false;
    append_item(item);
  }
}

std::string quoted_json(std::string_view text);
bool is_utf8(std::string_view text);
std::int64_t count_characters(std::string_view utf8);

// `items` are JSON already.
std::string json_array(std::span<const std::string> items);

// An object, written member by member. Names are written as they are.
class JsonObject {
 public:
  JsonObject& text(std::string_view name, std::string_view value);
  // Null if `value` is empty.
  JsonObject& optional_text(std::string_view name, std::string_view value);
  JsonObject& integer(std::string_view name, std::int64_t value);
  JsonObject& json(std::string_view name, std::string_view value);
  JsonObject& object(std::string_view name, const JsonObject& value) { return json(name, value.json_); }
  // Adds all the members of another object, given as JSON. Nothing is an empty object.
  JsonObject& merge(std::string_view object_json);

  bool empty() const { return json_.size() == 2; }
  const std::string& str() const { return json_; }

 private:
  void reopen();
  void open_member(std::string_view name);

  std::string json_ = "{}";
};

// A server-sent event with a name, which its data repeats as "type" before `members`.
void append_named_event(std::string& events, std::string_view type, const JsonObject& members);

// 24 hexadecimal digits after `prefix`.
std::string random_id(std::string_view prefix);

}  // namespace bolide::server
