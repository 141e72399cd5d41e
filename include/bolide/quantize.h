// Writing a quantized copy of a model, as a compressed-tensors checkpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bolide/corpus.h"
#include "bolide/options.h"

namespace bolide {

inline constexpr std::int64_t kDefaultCalibrationWindows = 32;

struct QuantizeOptions {
  // The model, its type and the device that calibrates it. The sizes of caches and steps play no part.
  EngineOptions engine;
  // "fp8", "smoothquant", "awq", or "int4": AWQ's layout with plain rounding.
  std::string format;
  // Needed by smoothquant and awq, and refused by int4. It gives fp8 static activation scales. The windows are taken
  // evenly from the whole text, kDefaultCalibrationWindows of them unless `max_windows` is set.
  std::optional<Corpus> calibration;
  // A folder that does not exist yet. It appears complete or not at all.
  std::string output;
  // A file passes this size only to hold one larger tensor.
  std::int64_t max_shard_bytes = 5'000'000'000;
  ProgressCallback on_progress;
};

struct QuantizeReport {
  std::string scheme;  // "int4/128+offsets"
  std::int64_t matrices = 0;
  std::int64_t calibration_tokens = 0;
  std::int64_t tensor_bytes = 0;
};

QuantizeReport quantize_model(const QuantizeOptions& options);

}  // namespace bolide
