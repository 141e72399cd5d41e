#include "engine/sizing.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <string>

#include "backends/cpu/cpu_backend.h"
#include "bolide/check.h"
#include "compiler/compile.h"
#include "core/error.h"
#include "core/quantized.h"
#include "engine/rolling.h"
#include "ops/linear.h"
#include "ops/quantize.h"
#include "runtime/record_store.h"

namespace bolide {
namespace {

constexpr std::int64_t kMiB = std::int64_t{1} << 20, kGiB = std::int64_t{1} << 30;
constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kMostTokens = std::int64_t{1} << 30;  // Cache entries are numbered in 32 bits.
constexpr std::int64_t kMostRows = 1 << 17, kMostThreads = 4096;
// Shared prefixes make a step's page tables larger than the pool, but one in every slot at full length is not worth
// room.
constexpr std::int64_t kTableEntries = 1 << 18;
// So that scoring a prompt is quick however few sequences run.
constexpr int kFewestOutputs = 64;
// Adapters get one part in so many of what the model leaves free.
constexpr int kAdapterShare = 16;

struct Defaults {
  int step_tokens;
  int sequences;
  std::int64_t margin_bytes;    // Left for the driver, its libraries and recorded graphs, or for the rest of the host.
  std::int64_t cache_bytes;     // Unless one full context needs more.
  std::int64_t resident_bytes;  // What cached prefixes alone may keep resident.
};

Defaults defaults_for(const DeviceInfo& device) {
  if (device.kind == "cpu") return {512, 64, 256 * kMiB, 4 * kGiB, 256 * kMiB};
  if (device.total_bytes < 36 * kGiB) return {2048, 256, 768 * kMiB, kUnlimited, kUnlimited};
  return {8192, 2048, 1536 * kMiB, kUnlimited, kUnlimited};
}

std::string size_text(std::int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return bytes < 1'000'000'000 ? fmt::format("{:.1f} MB", size / 1e6) : fmt::format("{:.2f} GB", size / 1e9);
}

std::optional<DType> dtype_named(const std::string& name) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (name == name_of(dtype)) return dtype;
  }
  return std::nullopt;
}

std::optional<Format> weight_format_for(const EngineOptions& options) {
  if (options.quantize == "none") return std::nullopt;
  if (options.quantize == "fp8") return Format{Code::fp8};
  if (options.quantize == "int8") return Format{Code::int8};
  if (options.quantize == "int4") return Format{Code::int4, 128, true};
  fail(ErrorCode::invalid_argument, "quantize should be none, fp8, int8 or int4, found \"{}\"", options.quantize);
}

std::optional<Code> cache_code_for(const EngineOptions& options) {
  if (options.kv_cache_dtype == "auto" || options.kv_cache_dtype == "model") return std::nullopt;
  if (options.kv_cache_dtype == "fp8") return Code::fp8;
  if (options.kv_cache_dtype == "int8") return Code::int8;
  fail(ErrorCode::invalid_argument, "the KV cache's dtype should be auto, model, fp8 or int8, found \"{}\"",
       options.kv_cache_dtype);
}

std::vector<std::string> commonest_first(const std::map<std::string, std::int64_t>& counts) {
  std::vector<std::string> names;
  for (const auto& [name, count] : counts) names.push_back(name);
  std::ranges::sort(names, {}, [&](const std::string& name) { return std::pair(-counts.at(name), name); });
  return names;
}

void check_option(const char* name, std::optional<std::int64_t> value, std::int64_t most) {
  if (value && (*value < 1 || *value > most)) {
    fail(ErrorCode::invalid_argument, "{} should be from 1 to {}, found {}", name, most, *value);
  }
}

StepLimits limits_for(const Defaults& defaults, const EngineOptions& options, std::int64_t context_pages) {
  // Each running sequence has a row in each step.
  const int rows = options.max_step_tokens.value_or(std::max(defaults.step_tokens, options.max_sequences.value_or(0)));
  const int spans = std::min(options.max_sequences.value_or(defaults.sequences), rows);
  return {.rows = rows,
          .outputs = std::max(spans, std::min(rows, kFewestOutputs)),
          .spans = spans,
          .pages = static_cast<int>(std::clamp(kTableEntries, context_pages, spans * context_pages)),
          .deterministic = options.deterministic,
          .adapters = wants_adapters(options)};
}

// Layers with a narrower window than the rest need as many pages for a short sequence, and far fewer for a long one.
CachePages split_cache(const Program& program, std::int64_t context, std::int64_t pages) {
  constexpr int kLeastShare = 4;
  std::int64_t window = 0;
  for (const StateGroup& group : program.groups())
    window = std::max<std::int64_t>(window, group.is_widest ? 0 : group.window);
  const std::int64_t one_sequence = divide_up(window + program.limits.rows, program.page_size) + 1;
  return {pages, window == 0
                     ? pages
                     : std::min(pages, std::max({pages / kLeastShare, pages * window / context, one_sequence}))};
}

}  // namespace

void check_options(const EngineOptions& options) {
  if (options.device != "auto" && options.device != "cpu" && options.device != "cuda") {
    fail(ErrorCode::invalid_argument, "the device should be auto, cpu or cuda, found \"{}\"", options.device);
  }
  if (options.dtype != "auto" && !dtype_named(options.dtype)) {
    fail(ErrorCode::invalid_argument, "the dtype should be auto, float32, float16 or bfloat16, found \"{}\"",
         options.dtype);
  }
  weight_format_for(options);
  cache_code_for(options);
  if (options.capacity_policy != "fill" && options.capacity_policy != "never-evict") {
    fail(ErrorCode::invalid_argument, "the capacity policy should be fill or never-evict, found \"{}\"",
         options.capacity_policy);
  }
  if (!(options.step_budget_ms > 0)) {
    fail(ErrorCode::invalid_argument, "step_budget_ms should be above 0, found {}", options.step_budget_ms);
  }
  if (options.host_cache_bytes != 0) {
    if (!options.prefix_cache) fail(ErrorCode::invalid_argument, "a host cache needs the prefix cache, which is off");
    check_option("host_cache_bytes, within the host's free memory,", options.host_cache_bytes,
                 cpu::describe().free_bytes);
  }
  check_option("adapter_memory", options.adapter_memory, kMostTokens * kMiB);
  if (options.adapter_host_memory < 0) {
    fail(ErrorCode::invalid_argument, "adapter_host_memory should be at least 0, found {}",
         options.adapter_host_memory);
  }
  if (!(options.memory_fraction > 0 && options.memory_fraction <= 1)) {
    fail(ErrorCode::invalid_argument, "memory_fraction should be above 0 and at most 1, found {}",
         options.memory_fraction);
  }
  if (options.rolling_window != 0) {
    const RollingRules any_model{.can_roll = true, .longest_cache = kMaxRollingTokens};
    any_model.check({options.rolling_window, options.attention_sinks});
  }
  check_option("max_prompt_tokens", options.max_prompt_tokens, kMostTokens);
  check_option("max_context", options.max_context, kMostTokens);
  check_option("kv_cache_tokens", options.kv_cache_tokens, kMostTokens);
  check_option("max_step_tokens", options.max_step_tokens, kMostRows);
  check_option("max_sequences", options.max_sequences, kMostRows);
  check_option("threads", options.threads, kMostThreads);
  if (options.max_context && options.kv_cache_tokens && *options.max_context > *options.kv_cache_tokens) {
    fail(ErrorCode::invalid_argument, "max_context is {} tokens, but kv_cache_tokens is only {}", *options.max_context,
         *options.kv_cache_tokens);
  }
}

bool wants_adapters(const EngineOptions& options) {
  return options.enable_adapters || options.adapter_memory || !options.adapters.empty();
}

DType dtype_for(const Checkpoint& checkpoint, const EngineOptions& options) {
  return dtype_named(options.dtype).value_or(checkpoint.dtype());
}

Model build_for(const Checkpoint& checkpoint, const Target& target, const EngineOptions& options) {
  return build_model(checkpoint, {.dtype = dtype_for(checkpoint, options),
                                  .float32_activations = target.float32_activations,
                                  .quantize = weight_format_for(options),
                                  .cache = cache_code_for(options),
                                  .float_cache = options.kv_cache_dtype == "model"});
}

ModelInfo describe(const Model& model, DType dtype) {
  const std::string plain(name_of(dtype));
  std::map<std::string, std::int64_t> weights, inputs;
  std::string cache = plain;
  for (const Node& node : model.graph.nodes) {
    if (node.as<Linear>()) {
      const Weight& weight = *model.graph.value(node.input(Linear::weight)).weight;
      weights[weight.format() ? to_string(*weight.format()) : plain] += weight.rows() * weight.columns();
    } else if (const Round* round = node.as<Round>()) {
      const Rounding& how = round->rounding;
      ++inputs[to_string(Format{how.code, how.group}) + (how.scale != 0 ? " static" : "")];
    } else if (const Attend* attend = node.as<Attend>(); attend && attend->state.coding) {
      cache = to_string(Format{attend->state.coding->code});
    }
  }
  return {.architecture = model.architecture,
          .dtype = plain,
          .weight_formats = commonest_first(weights),
          .input_formats = commonest_first(inputs),
          .kv_cache_dtype = cache,
          .parameters = model.parameters,
          .vocabulary = model.vocabulary,
          .max_context = model.max_context};
}

Layout plan_layout(const Model& model, const Target& target, const DeviceInfo& device, const EngineOptions& options) {
  const std::int64_t context = options.max_context.value_or(std::min(model.max_context, kMostTokens));
  if (context > model.max_context) {
    fail(ErrorCode::invalid_argument, "max_context is {} tokens, but the model's context is only {}", context,
         model.max_context);
  }
  const Defaults defaults = defaults_for(device);
  const std::int64_t page_size = target.page_size, context_pages = divide_up(context, page_size);
  const StepLimits limits = limits_for(defaults, options, context_pages);
  Program program =
      compile(model.graph, target, limits, {.twelve_bit_weights = options.pack_weights, .rolling_windows = true});

  const auto cache_bytes = [&](std::int64_t pages) {
    return program.cache_bytes(split_cache(program, context, pages));
  };
  const auto pages_in = [&](std::int64_t bytes) {
    const auto counts = std::views::iota(std::int64_t{1}, kMostTokens / page_size + 1);
    return std::ranges::partition_point(counts, [&](std::int64_t pages) { return cache_bytes(pages) <= bytes; }) -
           counts.begin();
  };
  const std::int64_t usable_bytes = std::min(
      device.free_bytes, static_cast<std::int64_t>(options.memory_fraction * static_cast<double>(device.total_bytes)));
  const std::int64_t spare_bytes = defaults.margin_bytes + RecordStore::bytes_for(limits.spans);
  const std::int64_t model_bytes = program.constant_bytes + program.arena_bytes + spare_bytes;
  const std::int64_t adapter_bytes =
      limits.adapters ? options.adapter_memory.value_or(std::max((usable_bytes - model_bytes) / kAdapterShare, kMiB))
                      : 0;
  const std::int64_t fixed_bytes = model_bytes + adapter_bytes;
  const std::int64_t affordable = pages_in(usable_bytes - fixed_bytes);
  const std::int64_t needed = divide_up(options.kv_cache_tokens.value_or(options.max_context.value_or(1)), page_size);
  if (needed > affordable) {
    fail(
        ErrorCode::out_of_memory,
        "the model needs {} ({} of weights, {} of activations, {}{} of KV cache for {} tokens and {} to spare), but {} "
        "has {} free of {}{}",
        size_text(fixed_bytes + cache_bytes(needed)), size_text(program.constant_bytes), size_text(program.arena_bytes),
        limits.adapters ? size_text(adapter_bytes) + " for adapters, " : "", size_text(cache_bytes(needed)),
        needed * page_size, size_text(spare_bytes), device.name, size_text(device.free_bytes),
        size_text(device.total_bytes),
        usable_bytes < device.free_bytes ? ", and memory_fraction allows " + size_text(usable_bytes) : "");
  }

  const std::int64_t wanted =
      std::clamp<std::int64_t>(pages_in(defaults.cache_bytes), context_pages, limits.spans * context_pages);
  const std::int64_t pages = options.kv_cache_tokens ? needed : std::min(wanted, affordable);
  const MemoryPlan memory{.device = device,
                          .weight_bytes = program.constant_bytes,
                          .activation_bytes = program.arena_bytes,
                          .adapter_bytes = adapter_bytes,
                          .kv_cache_bytes = cache_bytes(pages),
                          .kv_cache_tokens = pages * page_size,
                          .max_step_tokens = limits.rows,
                          .max_sequences = limits.spans};
  const CachePages split = split_cache(program, context, pages);
  const std::int64_t resident =
      options.kv_cache_tokens ? pages : std::min<std::int64_t>(pages, pages_in(defaults.resident_bytes));
  return {.program = std::move(program),
          .memory = memory,
          .max_context = std::min(context, memory.kv_cache_tokens),
          .pages = split,
          .resident_pages = static_cast<int>(resident)};
}

}  // namespace bolide
