// How a checkpoint asks to be decoded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "weights/config.h"

namespace bolide {

struct GenerationConfig {
  // Those of config.json and of generation_config.json, sorted. They may lie outside the vocabulary.
  std::vector<std::int32_t> eos_tokens;
  bool do_sample = false;
  // What transformers would apply: without `do_sample`, these neutral values; with it, top_k defaults to 50.
  float temperature = 1;
  std::int64_t top_k = 0;  // 0 keeps every token.
  float top_p = 1;
  // The names of settings that would change the output in transformers, and that Bolide does not apply.
  std::vector<std::string> unapplied;
};

// From the folder's generation_config.json, or from the model's config if there is none.
GenerationConfig read_generation_config(const std::filesystem::path& folder, const Config& model_config);
GenerationConfig generation_config_from(const Config& config, const Config& model_config);

}  // namespace bolide
