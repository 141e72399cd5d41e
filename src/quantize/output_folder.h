// Writing a folder that appears complete or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace bolide::quantize {

// Files go into a hidden sibling of the folder, which commit() renames and which is otherwise removed.
class OutputFolder {
 public:
  // Fails with invalid_argument if something has this name already.
  explicit OutputFolder(const std::filesystem::path& path);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  // Creates a file that begins with `start`.
  void add(const std::string& file, std::string_view start);
  // Writes more of a file that was added. May be called from several threads at once.
  void write(const std::string& file, std::int64_t offset, std::span<const std::byte> bytes) const;
  void commit();

 private:
  std::filesystem::path path_, hidden_;
  std::map<std::string, int> descriptors_;
};

}  // namespace bolide::quantize
