// Turning values into text exactly as Python does. Strings keep their origin; punctuation and numbers are the
// template's.
#pragma once

#include <optional>

#include "text/chat/value.h"

namespace bolide::jinja {

// Python's str.
void print(Text& out, const Value& value);
Value to_string(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

// Python's json.dumps.
Text to_json(const Value& value, const JsonStyle& style);

// `pattern % values`, for %s, %r, %d and %%.
Text format_percent(const Text& pattern, const Items& values);
// `pattern.format(...)`, for fields without a conversion or a format specification.
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace bolide::jinja
