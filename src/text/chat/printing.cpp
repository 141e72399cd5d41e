#include "text/chat/printing.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error.h"

namespace bolide::jinja {
namespace {

std::string format_number(const Value& number) {
  if (number.is_integer()) return fmt::format("{}", number.as_integer());
  if (std::isnan(number.as_real())) return "nan";
  // fmt and Python agree on the shortest digits and on when to use an exponent.
  const std::string digits = fmt::format("{}", number.as_real());
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

// Escapes the quote, the backslash, and those of `controls` that have a letter.
bool escape_briefly(char32_t code, char quote, std::string_view controls, std::string& out) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) out = {'\\', static_cast<char>(code)};
  if (code < ' ' && controls.find(static_cast<char>(code)) != std::string_view::npos)
    out = {'\\', "btnvfr"[code - '\b']};
  return !out.empty();
}

void print_quoted(Text& out, const Text& text) {
  const std::string_view view = text.view();
  const std::string_view quote = view.find('\'') != view.npos && view.find('"') == view.npos ? "\"" : "'";
  out.append(quote);
  out.append(rewrite_characters(text, [&](Character character, std::string& escaped) {
    const std::uint32_t code = character.code;
    if (escape_briefly(code, quote[0], "\t\n\r", escaped)) return true;
    if (is_printable(code)) return false;
    escaped = code < 0x100     ? fmt::format("\\x{:02x}", code)
              : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                               : fmt::format("\\U{:08x}", code);
    return true;
  }));
  out.append(quote);
}

// Python's repr.
void represent(Text& out, const Value& value) {
  switch (value.kind()) {
    case Kind::undefined: return out.append("Undefined");
    case Kind::none: return out.append("None");
    case Kind::boolean: return out.append(value.truth() ? "True" : "False");
    case Kind::integer:
    case Kind::real: return out.append(format_number(value));
    case Kind::string: return print_quoted(out, value.text());
    case Kind::list:
    case Kind::tuple:
      out.append(value.is(Kind::list) ? "[" : "(");
      for (const Value& item : value.items()) {
        if (&item != value.items().data()) out.append(", ");
        represent(out, item);
      }
      return out.append(value.is(Kind::list) ? "]" : value.length() == 1 ? ",)" : ")");
    case Kind::dict:
      out.append("{");
      for (const auto& entry : value.members().entries()) {
        if (&entry != value.members().entries().data()) out.append(", ");
        represent(out, entry.key);
        out.append(": ");
        represent(out, entry.value);
      }
      return out.append("}");
    default: fail(ErrorCode::unsupported, "printing a {} is not supported", value.type_name());
  }
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    if (value.is_string()) return write_string(value.text());
    if (value.is(Kind::dict)) return write_object(value.members());
    if (!value.is(Kind::list) && !value.is(Kind::tuple)) return out_.append(scalar(value));
    write_container("[", "]", value.length(), [&](std::size_t i) { write(value.items()[i]); });
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truth() ? "true" : "false";
    if (!value.is_number()) value.fail_expecting("a value that JSON can hold");
    if (std::isnan(value.as_real())) return "NaN";
    if (std::isinf(value.as_real())) return value.as_real() > 0 ? "Infinity" : "-Infinity";
    return format_number(value);
  }

  void write_string(const Text& text) {
    out_.append("\"");
    out_.append(rewrite_characters(text, [&](Character character, std::string& escaped) {
      const std::uint32_t code = character.code;
      if (escape_briefly(code, '"', "\b\t\n\f\r", escaped)) return true;
      if (code >= ' ' && (code < 0x7F || !style_.ensure_ascii)) return false;
      escaped = code < 0x10000 ? fmt::format("\\u{:04x}", code)
                               : fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
      return true;
    }));
    out_.append("\"");
  }

  void write_object(const Dict& members) {
    std::vector<const Dict::Entry*> entries;
    for (const auto& entry : members.entries()) entries.push_back(&entry);
    if (style_.sort_keys) std::ranges::stable_sort(entries, less, &Dict::Entry::key);
    write_container("{", "}", entries.size(), [&](std::size_t i) {
      const auto& [key, value] = *entries[i];
      write(key.is_string() ? key : Value::string(scalar(key)));
      out_.append(style_.key_separator);
      write(value);
    });
  }

  void write_container(std::string_view open, std::string_view close, std::size_t count,
                       const std::function<void(std::size_t)>& write_member) {
    out_.append(open);
    ++depth_;
    for (std::size_t i = 0; i < count; ++i) {
      if (i > 0) out_.append(style_.item_separator);
      break_line();
      write_member(i);
    }
    --depth_;
    if (count > 0) break_line();
    out_.append(close);
  }

  void break_line() {
    if (!style_.indent) return;
    out_.append("\n");
    for (int level = 0; level < depth_; ++level) out_.append(*style_.indent);
  }

  Text& out_;
  const JsonStyle& style_;
  int depth_ = 0;
};

const Value& format_field(std::string_view field, const Arguments& arguments, std::size_t& next) {
  if (field.find_first_of(":!.[{") != std::string_view::npos) {
    fail(ErrorCode::unsupported, "conversions, specifications and look-ups in format fields are not supported");
  }
  std::size_t index = field.empty() ? next++ : SIZE_MAX;
  std::from_chars(field.data(), field.data() + field.size(), index);
  const Value* value = index < arguments.positional.size() ? &arguments.positional[index] : arguments.named.find(field);
  if (!value) fail(ErrorCode::invalid_argument, "a format field has no argument");
  return *value;
}

}  // namespace

void print(Text& out, const Value& value) {
  if (value.is_string()) return out.append(value.text());
  if (!value.is(Kind::undefined)) represent(out, value);
}

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  Text text;
  print(text, value);
  return Value::string(std::move(text));
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(out, style).write(value);
  return out;
}

Text format_percent(const Text& pattern, const Items& values) {
  Text out;
  std::size_t copied = 0, used = 0;
  for (std::size_t at = 0; (at = pattern.view().find('%', copied)) != std::string_view::npos; copied = at + 2) {
    const std::string_view conversion = pattern.view().substr(at, 2);
    out.append(pattern, copied, conversion == "%%" ? at + 1 : at);
    if (conversion == "%%") continue;
    if (used == values.size()) fail(ErrorCode::invalid_argument, "a % format has too few arguments");
    const Value& value = values[used++];
    if (conversion == "%s") {
      print(out, value);
    } else if (conversion == "%r") {
      represent(out, value);
    } else if (conversion == "%d") {
      print(out, Value::integer(value.as_integer()));
    } else {
      fail(ErrorCode::unsupported, "% formats other than %s, %r, %d and %% are not supported");
    }
  }
  if (used < values.size()) fail(ErrorCode::invalid_argument, "a % format has too many arguments");
  out.append(pattern, copied, pattern.size());
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view view = pattern.view();
  Text out;
  std::size_t copied = 0, next = 0;
  for (std::size_t at = 0; (at = view.find_first_of("{}", copied)) != view.npos;) {
    const bool doubled = at + 1 < view.size() && view[at + 1] == view[at];
    const std::size_t close = doubled ? at + 1 : view.find('}', at);
    if (close == at || close == view.npos) fail(ErrorCode::invalid_argument, "a format has an unmatched brace");
    out.append(pattern, copied, at + doubled);
    if (!doubled) print(out, format_field(view.substr(at + 1, close - at - 1), arguments, next));
    copied = close + 1;
  }
  out.append(pattern, copied, pattern.size());
  return out;
}

}  // namespace bolide::jinja
