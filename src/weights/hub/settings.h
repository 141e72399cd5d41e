// The environment variables of huggingface_hub.
#pragma once

#include <filesystem>
#include <string>

namespace bolide::hub {

struct Settings {
  std::filesystem::path cache;
  std::string endpoint;      // Without a final slash. It may hold a password, so no message quotes it.
  std::string token;         // Empty if there is none.
  std::string certificates;  // Empty for the system's.
  bool offline = false;
  long stall_seconds = 0;
};

Settings settings_from_environment();

}  // namespace bolide::hub
