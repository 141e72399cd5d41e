// Messages for the operator, on standard error. SPDLOG_LEVEL sets the level. Prompts and keys are never logged.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>

namespace bolide {

enum class LogLevel { debug, info, warning, error };

struct LogField {
  std::string_view name;
  std::variant<std::string_view, std::int64_t, double> value;
};

// From now on each message is a JSON object on one line.
void log_as_json();

void log_fields(LogLevel level, std::string_view message, std::span<const LogField> fields);
void log_with(LogLevel level, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
void log(LogLevel level, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  log_with(level, format, fmt::make_format_args(arguments...));
}

}  // namespace bolide
