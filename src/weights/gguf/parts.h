// The files of one model, and the translations that are made from them.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weights/gguf/blocks.h"
#include "weights/gguf/header.h"
#include "weights/tensors.h"

namespace bolide::gguf {

// This tensor belongs to the configuration.
inline constexpr const char* kRopeFactors = "rope_freqs.weight";

struct Parts {
  // Fails unless all parts are there and belong together.
  explicit Parts(const std::filesystem::path& any_part);

  std::filesystem::path path;  // These two are the first part's, which has the metadata.
  Header header;
  std::map<std::string, TensorEntry> tensors;
};

void refuse_other_architectures(const Config& metadata);
// Refuses a type that is not supported. `file` is for the message.
const TensorType& type_of(const TensorEntry& tensor, const std::string& file);

Config translate_config(const Parts& parts);
std::shared_ptr<const Tensors> translate_tensors(const Parts& parts, const Config& config);
// Sorted.
std::vector<int> end_of_generation_tokens(const Header& header);

}  // namespace bolide::gguf
