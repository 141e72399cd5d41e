#include "quantize/output_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "core/error.h"
#include "weights/folder.h"

namespace bolide::quantize {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path, std::error_code error = {errno, std::generic_category()}) {
  fail(ErrorCode::io, "cannot write {}: {}", path.string(), error.message());
}

void refuse_existing(const fs::path& path) {
  if (is_listed(path)) fail(ErrorCode::invalid_argument, "{} exists already, and is never overwritten", path.string());
}

}  // namespace

OutputFolder::OutputFolder(const fs::path& path) : path_(path.has_filename() ? path : path.parent_path()) {
  if (path_.empty()) fail(ErrorCode::invalid_argument, "the output should name a folder, but is empty");
  refuse_existing(path_);
  hidden_ = path_.parent_path() / fmt::format(".unfinished-{:08x}", std::random_device()());
  if (std::error_code error; !fs::create_directories(hidden_, error)) fail_to_write(path_, error);
}

OutputFolder::~OutputFolder() {
  for (const auto& [file, descriptor] : descriptors_) close(descriptor);
  std::error_code ignored;
  fs::remove_all(hidden_, ignored);
}

void OutputFolder::add(const std::string& file, std::string_view start) {
  const fs::path path = hidden_ / file;
  std::error_code reported_by_open;
  fs::create_directories(path.parent_path(), reported_by_open);
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to_write(path_ / file);
  descriptors_[file] = descriptor;
  write(file, 0, std::as_bytes(std::span(start)));
}

void OutputFolder::write(const std::string& file, std::int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptors_.at(file), bytes.data(), bytes.size(), offset);
    if (written < 0) fail_to_write(path_ / file);
    offset += written;
    bytes = bytes.subspan(written);
  }
}

void OutputFolder::commit() {
  for (const auto& [file, descriptor] : descriptors_) {
    if (fsync(descriptor) != 0) fail_to_write(path_ / file);
  }
  // Should something take the name after this check, renaming a folder replaces no file and no folder that has any.
  refuse_existing(path_);
  if (rename(hidden_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
}

}  // namespace bolide::quantize
