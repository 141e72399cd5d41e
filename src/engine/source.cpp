#include "engine/source.h"

#include "core/error.h"
#include "weights/gguf/names.h"
#include "weights/hub/hub.h"

namespace bolide {

std::filesystem::path locate(const EngineOptions& options, bool with_weights) {
  return locate_model(options.model, {.revision = options.revision,
                                      .weights = with_weights,
                                      .finds_gguf = !options.random_weights,
                                      .on_download = options.on_download});
}

std::optional<Checkpoint> open_checkpoint(const std::filesystem::path& folder, const EngineOptions& options) {
  if (gguf::is_file(folder)) {
    if (!options.random_weights) return Checkpoint::open_gguf(folder);
    fail(ErrorCode::invalid_argument, "random weights need a folder with a config.json, and {} is a GGUF file",
         folder.string());
  }
  if (options.random_weights) return Checkpoint::random(folder);
  try {
    return Checkpoint::open(folder);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_found || std::filesystem::is_directory(options.model)) throw;
    return std::nullopt;
  }
}

}  // namespace bolide
