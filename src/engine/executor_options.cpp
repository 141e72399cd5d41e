#include "engine/executor_options.h"

namespace bolide {
namespace {

// Measuring a CPU's ceilings would double the time to start, and the cost model soon corrects a guess.
constexpr Ceilings kCpuGuess{.bytes_per_second = 30e9, .flops_per_second = 500e9};

}  // namespace

ExecutorOptions executor_options(Runner& runner, const EngineOptions& options, int resident_pages) {
  Device& device = runner.device();
  const Program& program = runner.program();
  const bool is_gpu = device.is_asynchronous();
  const Ceilings ceilings = is_gpu ? device.ceilings(program.states.front().dtype) : kCpuGuess;
  return {
      .depth = is_gpu ? Runner::kMaxStepsInFlight : 1,
      .share_prefixes = options.prefix_cache,
      .resident_pages = resident_pages,
      .host_cache_bytes = options.host_cache_bytes,
      .policies = {.capacity = options.capacity_policy == "fill" ? CapacityPolicy::fill : CapacityPolicy::never_evict,
                   .budget = {.seconds = options.step_budget_ms / 1e3,
                              .fewest_prompt_rows = is_gpu ? 256 : 128,
                              .tile_rows = is_gpu ? 256 : 16},
                   .cost = ideal_cost(program, ceilings)}};
}

}  // namespace bolide
