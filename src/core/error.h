// Throwing an Error with a formatted message. A message names the thing, what was expected and what was found.
#pragma once

#include <fmt/core.h>

#include "bolide/error.h"

namespace bolide {

[[noreturn]] void fail_with(ErrorCode code, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  fail_with(code, format, fmt::make_format_args(arguments...));
}

}  // namespace bolide
