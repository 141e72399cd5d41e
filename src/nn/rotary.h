// Rotary position embeddings as a config describes them, in its old spelling (rope_theta, rope_scaling) or its new one
// (rope_parameters, which may hold an object for each layer type).
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "nn/attention.h"
#include "ops/rotary_angle.h"
#include "weights/config.h"

namespace bolide::nn {

struct RotaryOptions {
  int head_size = 0;
  int positions = 0;  // The config's max_position_embeddings.
  std::string_view layer_type = "full_attention";
};

class Rotary {
 public:
  // Fails with `unsupported` for an unknown rope_type, and if only part of a head is to be rotated.
  Rotary(const Config& config, const RotaryOptions& options);

  // Also limits the model's context to what these rotations cover.
  Heads operator()(const Heads& x) const;

  const std::vector<float>& frequencies() const { return frequencies_; }
  const RotaryScaling& scaling() const { return scaling_; }
  std::int64_t max_context() const { return max_context_; }

 private:
  std::vector<float> frequencies_;
  RotaryScaling scaling_;
  std::int64_t max_context_;
};

}  // namespace bolide::nn
