// From a model's graph to a quantized checkpoint, a few matrices at a time.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "bolide/quantize.h"
#include "quantize/calibration.h"
#include "quantize/output_folder.h"
#include "quantize/scheme.h"
#include "weights/checkpoint.h"

namespace bolide::quantize {

// With the widest group and no dtype. Fails with invalid_argument for an unknown format, and for calibration that is
// needed and missing or given and useless.
Scheme scheme_named(std::string_view format, bool calibrated);

// Sets the type, and narrows the group until it divides every width. Fails with `unsupported` if none does, or if the
// model is quantized already.
Scheme fitted(Scheme scheme, const Graph& graph, DType dtype);

struct Job {
  const std::filesystem::path& source;  // The checkpoint's folder.
  const Checkpoint& checkpoint;
  const Graph& graph;
  Scheme scheme;
  std::vector<Window> calibration;  // None is longer than the first.
  Device& device;
  int threads = 1;
  std::int64_t max_shard_bytes = 0;
  ProgressCallback on_progress;
};

// Writes every file of the checkpoint, config.json last.
QuantizeReport write_checkpoint(Job job, OutputFolder& output);

}  // namespace bolide::quantize
