// Checkpoint folders made by hand, and a matcher for errors.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/weight.h"

namespace bolide::test {

class ModelFolder {
 public:
  explicit ModelFolder(const std::string& config = "{}") {
    std::string pattern = std::filesystem::temp_directory_path() / "modèle XXXXXX";
    if (!mkdtemp(pattern.data())) fail(ErrorCode::io, "cannot create {}", pattern);
    path_ = pattern;
    write("config.json", config);
  }
  ~ModelFolder() { std::filesystem::remove_all(path_); }
  ModelFolder(const ModelFolder&) = delete;
  ModelFolder& operator=(const ModelFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  void write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path_ / name, std::ios::binary) << bytes;
  }

 private:
  std::filesystem::path path_;
};

inline std::string safetensors_file(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

inline std::vector<float> floats_of(const WeightPtr& weight) {
  std::vector<float> values(weight->rows() * weight->columns());
  converted(weight, DType::f32)->read(0, weight->rows(), reinterpret_cast<std::byte*>(values.data()));
  return values;
}

// Whether `work` throws an Error with this code and with `part` in its message.
inline testing::AssertionResult fails(ErrorCode code, const std::string& part, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(part) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "expected \"" << part << "\", found code " << static_cast<int>(error.code())
                                       << ": " << error.what();
  }
  return testing::AssertionFailure() << "expected \"" << part << "\", but nothing was thrown";
}

}  // namespace bolide::test
