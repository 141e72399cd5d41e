// One function a family. Each writes its model's graph and returns the logits. An absent key of the config has the
// value that the family's config class in transformers gives it.
#pragma once

#include <climits>

#include "nn/scope.h"
#include "weights/config.h"

namespace bolide::models {

// Far above any real model, and low enough that no size overflows.
inline constexpr IntegerRange kLayerRange{.max = 1024};
inline constexpr IntegerRange kHeadRange{.max = 4096};  // For their number and their size.
inline constexpr IntegerRange kLengthRange{.max = INT_MAX};

nn::Value gpt2(const nn::Scope& root, const Config& config);
nn::Value llama(const nn::Scope& root, const Config& config);
nn::Value mistral(const nn::Scope& root, const Config& config);
nn::Value qwen2(const nn::Scope& root, const Config& config);
nn::Value qwen3(const nn::Scope& root, const Config& config);

}  // namespace bolide::models
