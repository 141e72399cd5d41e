#include "core/log.h"

#include <spdlog/cfg/env.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <atomic>
#include <nlohmann/json.hpp>

namespace bolide {
namespace {

struct Logger {
  Logger() {
    spdlog::cfg::load_env_levels();
    output = spdlog::stderr_color_mt("bolide");
    output->set_pattern("%T.%e %^%l%$: %v");
  }

  std::shared_ptr<spdlog::logger> output;
  std::atomic<bool> json = false;
};

Logger& logger() {
  static Logger instance;
  return instance;
}

spdlog::level::level_enum spdlog_level(LogLevel level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                                   spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

std::string json_text(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace

void log_as_json() {
  logger().output->set_pattern(R"({"time":"%Y-%m-%dT%T.%fZ","level":"%l",%v})", spdlog::pattern_time_type::utc);
  logger().json = true;
}

void log_fields(LogLevel level, std::string_view message, std::span<const LogField> fields) {
  if (!logger().output->should_log(spdlog_level(level))) return;
  const bool json = logger().json;
  std::string line = json ? R"("message":)" + json_text(message) : std::string(message);
  for (const LogField& field : fields) {
    line.append(json ? ",\"" : " ").append(field.name).append(json ? "\":" : "=");
    line += std::visit([](auto value) { return json_text(value); }, field.value);
  }
  logger().output->log(spdlog_level(level), spdlog::string_view_t(line));
}

void log_with(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  if (logger().output->should_log(spdlog_level(level))) log_fields(level, fmt::vformat(format, arguments), {});
}

}  // namespace bolide
