// Looking for a checkpoint's optional files.
#pragma once

#include <filesystem>

namespace bolide {

// Never throws. A broken link counts, so that opening it reports the fault instead of a default taking its place.
inline bool is_listed(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(file, ignored));
}

}  // namespace bolide
