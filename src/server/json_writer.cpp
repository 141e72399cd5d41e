#include "server/json_writer.h"

#include <utf8proc.h>

#include <array>
#include <charconv>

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

}  // namespace bolide::server
