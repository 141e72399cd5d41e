// A Hugging Face model folder, or a GGUF file that stands for one: its configuration, and its tensors as lazy weights.
// Opening it reads no weight data, and the weights stay readable after it is gone.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "core/weight.h"
#include "weights/config.h"
#include "weights/generation_config.h"

namespace bolide {

class QuantizedLayers;
class Tensors;

class Checkpoint {
 public:
  // Reads and checks the safetensors headers. Fails with `not_found` if the folder has no weights, and, like random(),
  // with `unsupported` if they are quantized in a way that cannot be honoured.
  static Checkpoint open(const std::filesystem::path& folder);
  // Needs only config.json, and makes up every tensor that is asked for. The same name gives the same values.
  static Checkpoint random(const std::filesystem::path& folder);
  static Checkpoint open_gguf(const std::filesystem::path& file);

  const Config& config() const { return config_; }
  const GenerationConfig& generation() const { return generation_; }
  // The config's; if it is silent, that of most stored bytes, or float32 for random weights.
  DType dtype() const { return dtype_; }
  // Whether matrices that transformers stores transposed, as GPT-2's, are so here. In GGUF files they are not.
  bool keeps_transposes() const { return keeps_transposes_; }

  // Random weights store nothing.
  bool stores(const std::string& name) const;
  std::vector<std::string> stored_names() const;
  // In its stored type. Fails unless the tensor is there, with this shape and a floating-point type.
  WeightPtr weight(const std::string& name, const std::vector<std::int64_t>& shape) const;
  // Null unless the settings name a quantization scheme.
  const QuantizedLayers* quantized_layers() const { return layers_.get(); }

 private:
  explicit Checkpoint(const std::filesystem::path& folder);
  explicit Checkpoint(const Config& config) : config_(config), generation_(generation_config_from(config, config)) {}

  Config config_;
  GenerationConfig generation_;
  bool keeps_transposes_ = true;
  DType dtype_ = DType::f32;
  std::shared_ptr<const Tensors> tensors_;
  std::shared_ptr<const QuantizedLayers> layers_;
};

}  // namespace bolide
