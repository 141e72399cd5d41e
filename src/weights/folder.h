// Looking for a checkpoint's files.
#pragma once

#include <algorithm>
#include <filesystem>

#include "core/error.h"

namespace bolide {

// Never throws. A broken link counts, so that opening it reports the fault instead of a default taking its place.
inline bool is_listed(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(file, ignored));
}

// Fails if links lead from this file out of the model, as those of a cloned repository could to any private file. A
// snapshot in the Hub cache may link into its repository, and into the blobs that all repositories share.
inline void check_links(const std::filesystem::path& folder, const std::filesystem::path& name) {
  std::error_code unreadable;  // Opening the file reports that.
  const std::filesystem::path root = std::filesystem::canonical(folder, unreadable);
  const std::filesystem::path target = std::filesystem::canonical(folder / name, unreadable);
  const auto leads_into = [&](const std::filesystem::path& place) {
    return std::ranges::mismatch(place, target).in1 == place.end();
  };
  if (unreadable || leads_into(root)) return;
  for (std::filesystem::path inner = root; inner.has_relative_path(); inner = inner.parent_path()) {
    const std::filesystem::path repository = inner.parent_path();
    if (inner.filename() != "snapshots" || !repository.filename().string().starts_with("models--")) continue;
    if (leads_into(repository) || leads_into(repository.parent_path() / "blobs")) return;
  }
  fail(ErrorCode::invalid_argument,
       "{} is a link that leads out of the model's folder, to {}: put the file itself or a hard link there",
       (folder / name).string(), target.string());
}

}  // namespace bolide
