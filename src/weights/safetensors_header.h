// A safetensors file is a 64-bit length, that many bytes of JSON, and then the tensors' data with no gaps.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/file.h"

namespace bolide {

struct TensorEntry {
  std::string name;
  std::string dtype;  // As the file spells it: "BF16".
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;  // From the start of the file.
  std::int64_t bytes = 0;
};

// Fails unless the entries cover the file's data exactly, each with as many bytes as its shape needs.
std::vector<TensorEntry> read_safetensors_header(const File& file);

}  // namespace bolide
