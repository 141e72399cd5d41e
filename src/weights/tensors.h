// Where a checkpoint's tensors come from.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "core/weight.h"
#include "weights/safetensors_header.h"

namespace bolide {

// As for the methods of Checkpoint.
class Tensors {
 public:
  virtual ~Tensors() = default;

  virtual bool stores(const std::string& name) const = 0;
  virtual std::vector<std::string> stored_names() const = 0;
  virtual WeightPtr weight(const std::string& name, const std::vector<std::int64_t>& shape) const = 0;
  // The floating-point type of most of the bytes.
  virtual DType main_dtype() const = 0;
};

class Safetensors : public Tensors {
 public:
  // These two take only the names of stored tensors.
  virtual const TensorEntry& entry(const std::string& name) const = 0;
  // The tensor cut into this many equal rows. What is neither floating-point nor I32 comes as codes of one byte.
  virtual WeightPtr raw_rows(const std::string& name, std::int64_t rows) const = 0;
};

// "[4096, 14336]"
inline std::string list_text(const std::vector<std::int64_t>& numbers) {
  std::string text;
  for (const std::int64_t number : numbers) text.append(text.empty() ? "" : ", ").append(std::to_string(number));
  return "[" + text + "]";
}

// From model.safetensors, or else from the shards that model.safetensors.index.json names.
std::unique_ptr<Safetensors> open_safetensors(const std::filesystem::path& folder);
std::unique_ptr<Safetensors> open_safetensors_file(const std::filesystem::path& folder, const std::string& name);

// Normally distributed and never zero. The mean is 1 for a norm's gain, which is any vector called `weight`, else 0.
std::unique_ptr<Tensors> random_tensors(DType dtype, float deviation);

}  // namespace bolide
