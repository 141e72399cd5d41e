// Finds a model without downloading its weights, so that one which cannot run is refused before that long wait.
#pragma once

#include <filesystem>
#include <optional>

#include "bolide/options.h"
#include "weights/checkpoint.h"

namespace bolide {

// A folder, or a GGUF file, which is downloaded whole in any case.
std::filesystem::path locate(const EngineOptions& options, bool with_weights);

// Empty for a Hub model whose weights have not all been downloaded.
std::optional<Checkpoint> open_checkpoint(const std::filesystem::path& folder, const EngineOptions& options);

}  // namespace bolide
