// From a checkpoint to the graph of its model.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ir/graph.h"
#include "weights/checkpoint.h"

namespace bolide {

struct ModelOptions {
  DType dtype = DType::f32;          // Of the matrices and the KV cache.
  bool float32_activations = false;  // Otherwise activations have `dtype` too.
  std::optional<Format> quantize;    // The layers' matrices are rounded to this. Refused if they are quantized already.
  std::optional<Code> cache;         // fp8 or int8. If unset, the checkpoint decides.
  bool float_cache = false;          // Overrules the checkpoint.
};

struct Model {
  Graph graph;  // Its first result is the float32[outputs, vocabulary] logits.
  std::string architecture;
  std::int64_t parameters = 0;
  std::int64_t vocabulary = 0;
  std::int64_t max_context = 0;
  // The cached keys of a prompt of this many tokens or more depend on its length (dynamic RoPE). 0: they never do.
  std::int64_t length_dependent_from = 0;
};

// As config.json names it, "LlamaForCausalLM", whether or not it is supported.
std::string architecture_of(const Config& config);

// Fails with `unsupported` for an unknown architecture or setting, and with `corrupt` if the tensors and the config
// disagree. Building from Checkpoint::random() tells the former before any weights are downloaded.
Model build_model(const Checkpoint& checkpoint, const ModelOptions& options);

}  // namespace bolide
