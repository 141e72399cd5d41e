#include "text/reply/json_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "text/reply/pattern.h"

namespace bolide::reply {
namespace {

// Clients send arguments back, and JSON that is nested deeper than kMaxJsonDepth is refused then.
constexpr std::size_t kDeepestArguments = 100;

bool is_among(char byte, std::string_view set) { return set.find(byte) != std::string_view::npos; }

bool is_json_number(std::string_view word) {
  const auto skip = [&](std::string_view set) {
    const bool found = !word.empty() && is_among(word[0], set);
    word.remove_prefix(found);
    return found;
  };
  const auto skip_digits = [&] {
    bool found = false;
    while (skip("0123456789")) found = true;
    return found;
  };
  skip("-");
  if (!skip("0") && !skip_digits()) return false;
  if (skip(".") && !skip_digits()) return false;
  if (!skip("eE")) return word.empty();
  skip("+-");
  return skip_digits() && word.empty();
}

// The code of a \uXXXX at the start of six bytes.
std::optional<unsigned> unicode_escape(std::string_view text) {
  unsigned code = 0;
  const bool is_one = text.size() >= 6 && text.starts_with("\\u") &&
                      std::from_chars(text.data() + 2, text.data() + 6, code, 16).ptr == text.data() + 6;
  return is_one ? std::optional(code) : std::nullopt;
}

// The length of the valid escape that starts the text, 0 if there is none, or nothing if more text must decide.
std::optional<std::size_t> escape_size(std::string_view text) {
  if (text.size() < 2) return std::nullopt;
  if (text[1] != 'u') return is_among(text[1], "\"\\/bfnrt") ? 2 : 0;
  if (text.size() < 6) return std::nullopt;
  const auto code = unicode_escape(text);
  if (!code || *code >> 10 == 0xDC00 >> 10) return 0;
  if (*code >> 10 != 0xD800 >> 10) return 6;
  if (text.size() < 12) return std::nullopt;
  return unicode_escape(text.substr(6)).value_or(0) >> 10 == 0xDC00 >> 10 ? 12 : 0;
}

bool may_become(std::string_view text, std::string_view marker) {
  return text.size() < marker.size() && marker.starts_with(text);
}

}  // namespace

void append_escaped(std::string_view text, std::string& json) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t", kLetters = "\"\\nrt";
  for (const char byte : text) {
    if (const std::size_t index = kEscaped.find(byte); index != std::string_view::npos) {
      json += {'\\', kLetters[index]};
    } else if (static_cast<unsigned char>(byte) < 0x20) {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      json += byte;
    }
  }
}

std::optional<std::string_view> json_literal(std::string_view word) {
  if (word == "true" || word == "True") return "true";
  if (word == "false" || word == "False") return "false";
  if (word == "null" || word == "None") return "null";
  return is_json_number(word) ? std::optional(word) : std::nullopt;
}

std::size_t JsonReader::read(std::string_view text, bool ended, std::string& json) {
  std::size_t at = 0;
  while (status_ == Status::reading && at < text.size()) {
    const std::string_view rest = text.substr(at);
    const std::optional<std::size_t> size = inside_ == Inside::nothing ? read_structure(rest, ended, json)
                                            : inside_ == Inside::word  ? read_word(rest[0], json)
                                                                       : read_string(rest, ended, json);
    if (!size) break;
    at += *size;
  }
  if (ended && status_ == Status::reading) break_off(json);
  return at;
}

std::optional<std::size_t> JsonReader::read_structure(std::string_view text, bool ended, std::string& json) {
  const char byte = text[0];
  const bool wants_item = expected_ == Expected::key || expected_ == Expected::value;
  if (is_space(byte)) {
    (held_.empty() ? json : held_) += byte;
  } else if (byte == ':' && expected_ == Expected::colon) {
    json += byte;
    expected_ = Expected::value;
  } else if (byte == ',' && expected_ == Expected::comma) {
    held_ = byte;
    expected_ = closers_.back() == '}' ? Expected::key : Expected::value;
  } else if (closers_.ends_with(byte) && (byte == ']' || expected_ == Expected::key || expected_ == Expected::comma)) {
    end_container(json);
  } else if (expected_ == Expected::value && is_among(byte, "{[") && closers_.size() < kDeepestArguments) {
    json += std::exchange(held_, {}) + byte;
    closers_ += byte == '{' ? '}' : ']';
    expected_ = byte == '{' ? Expected::key : Expected::value;
  } else if (wants_item && is_among(byte, "\"'")) {
    json += std::exchange(held_, {}) + '"';
    quote_ = byte;
    inside_ = Inside::string;
  } else if (wants_item && !ended && may_become(text, raw_quote_)) {
    return std::nullopt;
  } else if (wants_item && !raw_quote_.empty() && text.starts_with(raw_quote_)) {
    json += std::exchange(held_, {}) + '"';
    inside_ = Inside::raw_string;
    return raw_quote_.size();
  } else if (wants_item && !is_among(byte, "{}[],:<`\xFF")) {
    json += std::exchange(held_, {});
    word_ = byte;
    inside_ = Inside::word;
  } else {
    break_off(json);
    return 0;
  }
  return 1;
}

std::optional<std::size_t> JsonReader::read_string(std::string_view text, bool ended, std::string& json) {
  const std::string_view quote = inside_ == Inside::raw_string ? raw_quote_ : std::string_view(&quote_, 1);
  if (text.starts_with(quote)) {
    end_scalar(json);
    return quote.size();
  }
  if (!ended && may_become(text, quote)) return std::nullopt;
  if (inside_ == Inside::string && text.starts_with("\\'")) {
    json += '\'';
    return 2;
  }
  if (inside_ == Inside::string && text[0] == '\\') {
    const std::optional<std::size_t> size = escape_size(text);
    if (!size && !ended) return std::nullopt;
    if (size > 0U) {
      json += text.substr(0, *size);
      return size;
    }
  }
  append_escaped(text.substr(0, 1), json);
  return 1;
}

std::size_t JsonReader::read_word(char byte, std::string& json) {
  if (is_among(byte, expected_ == Expected::key ? ":\n{},\"<\xFF" : " \t\r\n{}[],\"<\xFF")) {
    end_scalar(json);
    return 0;
  }
  word_ += byte;
  return 1;
}

void JsonReader::end_scalar(std::string& json) {
  const auto literal = inside_ == Inside::word && expected_ == Expected::value ? json_literal(word_) : std::nullopt;
  if (inside_ == Inside::word && !literal) append_escaped(trim(word_), json += '"');
  json += literal.value_or("\"");
  inside_ = Inside::nothing;
  expected_ = expected_ == Expected::key ? Expected::colon : Expected::comma;
  if (closers_.empty()) status_ = Status::complete;
}

void JsonReader::end_container(std::string& json) {
  held_.clear();
  json += closers_.back();
  closers_.pop_back();
  expected_ = Expected::comma;
  if (closers_.empty()) status_ = Status::complete;
}

void JsonReader::break_off(std::string& json) {
  if (inside_ != Inside::nothing) end_scalar(json);
  if (expected_ == Expected::colon) json += ":null";
  if (expected_ == Expected::value && closers_.ends_with('}')) json += "null";
  while (!closers_.empty()) end_container(json);
  status_ = Status::broken;
}

}  // namespace bolide::reply
