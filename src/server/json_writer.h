// Appending JSON values to text. Replies are written this way because a tree for every token would cost more than
// sending it.
#pragma once

#include <cstdint>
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

}  // namespace bolide::server
