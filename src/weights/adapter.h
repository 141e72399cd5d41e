// An adapter as PEFT saves it: adapter_config.json and adapter_model.safetensors. Opening one reads no weight data, and
// knows nothing of the model that it is for.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/weight.h"

namespace bolide {

inline constexpr const char* kAdapterConfig = "adapter_config.json";
inline constexpr const char* kAdapterWeights = "adapter_model.safetensors";

// Adds scale * up * down to a module's weight.
struct LowRankUpdate {
  WeightPtr down;  // [rank, in]
  WeightPtr up;    // [out, rank]
  float scale = 1;
  // PEFT saves the module's own weight too if the module is the head. May be null.
  WeightPtr base;
};

// Has one or the other.
struct PeftAdapter {
  std::map<std::string, LowRankUpdate> updates;  // By the module's path in the model.
  WeightPtr soft_prompt;                         // [virtual tokens, width]
};

// Fails with `unsupported`, naming it, for a setting or a tensor that would change the output in any other way.
PeftAdapter open_adapter(const std::filesystem::path& folder);

}  // namespace bolide
