// The flags and environment variables of TGI's launcher, as `serve` takes them. Each one becomes a flag of ours, or is
// accepted with a notice because it cannot affect output, or is refused.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bolide::cli {

struct LauncherFlag {
  enum class Form { value, toggle, variable_only, flag_only, toggle_only };

  std::string_view name;    // Its variable is the same in upper case: --model-id and MODEL_ID.
  std::string_view ours;    // The flag that it sets, if any.
  std::string_view notice;  // Why it has no effect, unless its value reaches `ours` unchanged.
  Form form = Form::value;
  // The values for `ours`, if they differ. Fails for one that cannot be honoured.
  std::vector<std::string> (*translate)(const std::string& value) = nullptr;
  std::string_view letter;  // A short name, such as -p.
};

std::span<const LauncherFlag> launcher_flags();

struct LauncherSetting {
  std::string source;  // The flag or the variable.
  std::string flag;
  std::vector<std::string> values;  // They replace any that the flag has.
};

struct Launch {
  std::vector<LauncherSetting> settings;
  std::vector<std::string> notices;  // They name no value, since some are secrets.
};

// `given` tells the value of a flag that is on the command line, which wins over the environment.
Launch read_launcher(const std::function<std::optional<std::string>(std::string_view flag)>& given);

}  // namespace bolide::cli
