#include "server/json_writer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "server/http/identifiers.h"

namespace bolide::server {
namespace {

// The length of the character that starts `text`, or 0 if it is not valid.
std::size_t character_length(std::string_view text) {
  utf8proc_int32_t character = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       static_cast<utf8proc_ssize_t>(text.size()), &character);
  return length < 0 ? 0 : length;
}

// Clients that cut an event stream with Python's splitlines() end a line at these too.
std::string_view line_break_escape(std::string_view character) {
  if (character == "\u0085") return "\\u0085";
  if (character == "\u2028") return "\\u2028";
  if (character == "\u2029") return "\\u2029";
  return character;
}

template <class Number>
void append_number(std::string& json, Number value) {
  std::array<char, 32> digits;
  json.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
}

}  // namespace

void append_string(std::string& json, std::string_view text) {
  json += '"';
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text.front());
    const std::size_t length = byte < 0x80 ? 1 : character_length(text);
    if (length == 0) {
      json += "\uFFFD";
    } else if (length > 1) {
      json += line_break_escape(text.substr(0, length));
    } else if (byte == '\n') {
      json += "\\n";
    } else if (byte < 0x20) {
      json.append(byte < 0x10 ? "\\u000" : "\\u001") += "0123456789abcdef"[byte % 16];
    } else {
      if (byte == '"' || byte == '\\') json += '\\';
      json += text.front();
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  json += '"';
}

void append_integer(std::string& json, std::int64_t value) { append_number(json, value); }

void append_logprob(std::string& json, float value) { append_number(json, value > -9999 ? value : -9999); }

std::string quoted_json(std::string_view text) {
  std::string json;
  append_string(json, text);
  return json;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::int64_t count_characters(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string json_array(std::span<const std::string> items) {
  std::string json = "[";
  append_each(json, items, [&](const std::string& item) { json += item; });
  json += ']';
  return json;
}

void JsonObject::reopen() {
  if (empty()) {
    json_.pop_back();
  } else {
    json_.back() = ',';
  }
}

void JsonObject::open_member(std::string_view name) {
  reopen();
  json_.append("\"").append(name).append("\":");
}

JsonObject& JsonObject::text(std::string_view name, std::string_view value) {
  open_member(name);
  append_string(json_, value);
  json_ += '}';
  return *this;
}

JsonObject& JsonObject::optional_text(std::string_view name, std::string_view value) {
  return value.empty() ? json(name, "null") : text(name, value);
}

JsonObject& JsonObject::integer(std::string_view name, std::int64_t value) { return json(name, std::to_string(value)); }

JsonObject& JsonObject::json(std::string_view name, std::string_view value) {
  open_member(name);
  json_.append(value) += '}';
  return *this;
}

JsonObject& JsonObject::merge(std::string_view object_json) {
  if (object_json.size() <= 2) return *this;
  reopen();
  json_ += object_json.substr(1);
  return *this;
}

void append_named_event(std::string& events, std::string_view type, const JsonObject& members) {
  events.append("event: ").append(type).append("\ndata: {\"type\":\"").append(type);
  events.append(members.empty() ? "\"" : "\",").append(members.str(), 1) += "\n\n";
}

std::string random_id(std::string_view prefix) { return std::string(prefix) + hex_of(random_bytes(12)); }

}  // namespace bolide::server
