#include "core/log.h"

#include <spdlog/cfg/env.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

namespace bolide {

void log_with(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  static const auto logger = [] {
    spdlog::cfg::load_env_levels();
    auto made = spdlog::stderr_color_mt("bolide");
    made->set_pattern("%T.%e %^%l%$: %v");
    return made;
  }();
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                                   spdlog::level::err};
  const auto chosen = kLevels[static_cast<int>(level)];
  if (logger->should_log(chosen)) logger->log(chosen, spdlog::string_view_t(fmt::vformat(format, arguments)));
}

}  // namespace bolide
