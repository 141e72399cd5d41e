// The header of one GGUF file: its metadata and its list of tensors. Every count and size in it has been checked
// against the file, if that is whole.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/file.h"
#include "weights/config.h"

namespace bolide::gguf {

struct TensorEntry {
  std::string name;
  std::vector<std::int64_t> shape;  // Outermost first, which is the reverse of the file's order.
  std::uint32_t type = 0;
  std::int64_t offset = 0;  // From the start of the file.
  std::int64_t bytes = 0;   // Zero if the type is not supported.
  std::shared_ptr<const File> file;
};

class Header {
 public:
  explicit Header(const std::filesystem::path& path);
  // Of the file `name`, which is still being written to `path`. Its tensors cannot be read.
  Header(const std::filesystem::path& path, const std::string& name);

  // By GGUF's keys. Of a list, only a description is here.
  const Config& metadata() const { return *metadata_; }
  // Empty if the key is absent. The strings last as long as the Header.
  std::vector<std::string_view> strings(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  const std::vector<TensorEntry>& tensors() const { return tensors_; }

 private:
  class Parser;
  struct List {
    std::uint32_t type = 0;
    std::size_t count = 0;
    std::size_t position = 0;
  };

  const List* find_list(std::string_view key, bool of_strings) const;

  std::string bytes_;
  std::optional<Config> metadata_;
  std::map<std::string, List, std::less<>> lists_;
  std::vector<TensorEntry> tensors_;
};

// As a JSON string. Bytes that are not UTF-8 are replaced.
std::string json_string(std::string_view text);

}  // namespace bolide::gguf
