// Messages for the operator, on standard error. SPDLOG_LEVEL sets the level. Prompts and keys are never logged.
#pragma once

#include <fmt/core.h>

namespace bolide {

enum class LogLevel { debug, info, warning, error };

void log_with(LogLevel level, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
void log(LogLevel level, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  log_with(level, format, fmt::make_format_args(arguments...));
}

}  // namespace bolide
