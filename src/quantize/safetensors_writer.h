// Writes safetensors files whose tensors are known in advance and filled in any order.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "quantize/output_folder.h"

namespace bolide::quantize {

struct StoredType {
  const char* name;  // As safetensors spells it.
  int size;
};

struct TensorSpec {
  std::string name;
  StoredType type;
  std::vector<std::int64_t> shape;
};

class SafetensorsWriter {
 public:
  // Writes the headers, and the index if there are several shards. The folder outlives the writer.
  SafetensorsWriter(OutputFolder& folder, const std::vector<TensorSpec>& tensors, std::int64_t max_shard_bytes);

  // `offset` counts bytes within the tensor. May be called from several threads at once.
  void write(const std::string& tensor, std::int64_t offset, std::span<const std::byte> bytes) const;
  std::int64_t tensor_bytes() const { return tensor_bytes_; }

 private:
  struct Place {
    std::string file;
    std::int64_t offset = 0;
  };

  void add_shard(const std::string& file, std::vector<TensorSpec> tensors);

  OutputFolder& folder_;
  std::map<std::string, Place> places_;
  std::int64_t tensor_bytes_ = 0;
};

}  // namespace bolide::quantize
