// How an Engine finds its model and sizes itself.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace bolide {

struct DownloadProgress {
  std::string file;
  std::int64_t received_bytes = 0;
  std::int64_t total_bytes = 0;
};

struct AdapterSource {
  std::string name;    // What requests call it.
  std::string source;  // A folder that PEFT saved, or a Hugging Face Hub id.
};

struct EngineOptions {
  // A checkpoint folder or a Hugging Face Hub id.
  std::string model;
  // A branch, tag or commit of a Hub model.
  std::string revision = "main";
  // "cpu", "cuda", or "auto": the GPU when there is one.
  std::string device = "auto";
  // "float32", "float16", "bfloat16", or "auto": the checkpoint's.
  std::string dtype = "auto";
  // "fp8", "int8" or "int4": quantizes the layers' weights as they load. "none" leaves them as they are stored.
  std::string quantize = "none";
  // "fp8", "int8", "model": the model's dtype, or "auto": the same, unless the checkpoint names another.
  std::string kv_cache_dtype = "auto";
  // Packs bfloat16 weights into 12 bits where that pays. No result changes.
  bool pack_weights = true;
  // Runs on random weights of the right shapes. The folder then needs only config.json; without a tokenizer, prompts
  // must be token ids, and each output token reads as its id.
  bool random_weights = false;
  // As in transformers, control-token text inside chat messages becomes control tokens. By default it stays text.
  bool parse_control_tokens = false;
  bool prefix_cache = true;
  // A request's logits have the same bits whatever else runs, at some cost in speed. On the CPU they always do.
  bool deterministic = false;
  // "fill": admits the requests that are forecast to fit in the KV cache, and preempts if they do not.
  // "never-evict": admits only what fits if every request runs to its `max_tokens`.
  std::string capacity_policy = "fill";
  // Prompts are cut so that a step, and so the wait between two tokens of a stream, takes about this long at most.
  double step_budget_ms = 75;
  // The most host memory for prefixes that the KV cache evicts. It is allocated, and pinned, as that becomes necessary.
  std::int64_t host_cache_bytes = 0;
  // The RollingWindow of requests that name none. 0 is none.
  std::int64_t rolling_window = 0;
  std::int64_t attention_sinks = 4;
  // LoRA adapters and soft prompts to load at the start.
  std::vector<AdapterSource> adapters;
  // Makes room for adapters even if none is loaded at the start. Setting `adapter_memory` does so too.
  bool enable_adapters = false;
  // The most bytes of adapters that the host keeps ready. The others are read from their files again when needed.
  std::int64_t adapter_host_memory = std::int64_t{4} << 30;

  // The most of the device's memory that the engine takes, if so much is free.
  double memory_fraction = 1;
  std::optional<std::int64_t> max_prompt_tokens;  // Longer prompts are refused.

  // The rest is sized from the model and the device if unset.
  std::optional<std::int64_t> adapter_memory;   // Bytes of the device that hold the adapters in use.
  std::optional<std::int64_t> max_context;      // Prompt and output tokens of one request.
  std::optional<std::int64_t> kv_cache_tokens;  // Tokens that the KV cache holds in all.
  std::optional<int> max_step_tokens;           // Tokens computed in one step; longer prompts are chunked.
  std::optional<int> max_sequences;             // Requests that run at once; the rest wait.
  std::optional<int> threads;                   // For the CPU back end.

  std::function<void(const DownloadProgress&)> on_download;
};

}  // namespace bolide
