// Facts about a model, the machine and the cost of a step.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bolide/options.h"

namespace bolide {

struct DeviceInfo {
  std::string kind;  // "cpu" or "cuda".
  std::string name;
  std::int64_t total_bytes = 0;
  std::int64_t free_bytes = 0;
  std::string problem;  // Why Bolide cannot use the device; empty if it can.
};

struct ModelInfo {
  std::string architecture;
  std::string dtype;
  // Those of the matrices, the commonest first: "int4/128+offsets", "bfloat16". The number after a slash is the size of
  // a group that shares a scale.
  std::vector<std::string> weight_formats;
  std::vector<std::string> input_formats;  // What layers round their inputs to: "fp8/128", "int8 static".
  std::string kv_cache_dtype;
  std::int64_t parameters = 0;
  std::int64_t vocabulary = 0;
  std::int64_t max_context = 0;  // The limit in force.
  bool has_tokenizer = false;
  bool has_chat_template = false;
};

struct AdapterInfo {
  std::string name;
  std::string source;
  int rank = 0;            // The highest of its modules; 0 for a soft prompt.
  int virtual_tokens = 0;  // Of a soft prompt.
  std::int64_t bytes = 0;
  // Which of the two caches hold it now.
  bool on_host = false;
  bool on_device = false;
};

struct MemoryPlan {
  DeviceInfo device;
  std::int64_t weight_bytes = 0;
  std::int64_t activation_bytes = 0;
  std::int64_t adapter_bytes = 0;
  std::int64_t kv_cache_bytes = 0;
  std::int64_t kv_cache_tokens = 0;
  int max_step_tokens = 0;
  int max_sequences = 0;
};

struct Inspection {
  ModelInfo model;  // As far as it could be read.
  std::vector<DeviceInfo> devices;
  std::optional<MemoryPlan> plan;
  std::vector<std::string> problems;  // Empty if the model can be served.
};

// Loads and downloads no weights. Throws only if the model's config.json cannot be found or read.
Inspection inspect(const EngineOptions& options);

// The make-up of one step.
struct StepMix {
  int streams = 1;         // Sequences that decode one token...
  int stream_context = 0;  // ...after this many cached tokens.
  int prompts = 0;         // Prompts computed whole...
  int prompt_length = 0;   // ...of this many tokens.
  int prefix = 0;          // Cached tokens that come first in every sequence, in pages that they share.
  int adapters = 0;        // Random LoRA adapters on every linear layer but the head, dealt to the sequences in turn...
  int adapter_rank = 16;   // ...of this rank.
};

// All of one kernel's launches in a step.
struct KernelProfile {
  std::string name;
  int launches = 0;
  double seconds = 0;  // With each launch timed alone, so without the overlap that a step has.
  double bytes = 0;    // The least memory traffic that the work needs.
  double flops = 0;
};

struct StepProfile {
  double seconds = 0;  // The median step, run as in serving.
  std::vector<KernelProfile> kernels;
  // The device's ceilings.
  double bytes_per_second = 0;
  double flops_per_second = 0;
};

}  // namespace bolide
