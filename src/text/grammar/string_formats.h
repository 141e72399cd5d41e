// JSON Schema's `format` keyword.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bolide::grammar {

// A regular expression whose matches all have the format. Absent for a name that the specification does not define,
// which is only an annotation.
std::optional<std::string> format_regex(std::string_view name);

}  // namespace bolide::grammar
