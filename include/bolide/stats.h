// What an Engine is doing and has done.
#pragma once

#include <cstdint>

namespace bolide {

struct EngineStats {
  std::int64_t waiting = 0;
  std::int64_t running = 0;
  std::int64_t kv_tokens_in_use = 0;  // Whole pages that requests hold; cached prefixes that none holds are free.
  std::int64_t steps = 0;
  std::int64_t preemptions = 0;
  bool failed = false;  // The device has failed, and so will every request.

  std::int64_t kv_tokens_cached = 0;  // In prefixes that no request holds.
  std::int64_t host_cache_bytes = 0;  // Allocated so far.

  // The rest are totals since the engine started.
  std::int64_t progress = 0;       // Steps finished. If it stands still while requests are open, the engine is stuck.
  std::int64_t rows = 0;           // Tokens computed, counting again those that were lost to preemption.
  std::int64_t prompt_tokens = 0;  // Of the requests that have begun.
  std::int64_t cached_tokens = 0;  // Those of them that came from the prefix cache.
  std::int64_t output_tokens = 0;
  std::int64_t offloaded_tokens = 0;  // Copied to the host cache.
  std::int64_t restored_tokens = 0;   // Copied back from it.
  std::int64_t timeouts = 0;
  double step_seconds = 0;
  double host_seconds = 0;
};

struct StepStats {
  std::int64_t index = 0;
  int sequences = 0;
  int rows = 0;
  int prompt_rows = 0;
  double seconds = 0;  // From when the device could begin it.
  double predicted_seconds = 0;
  double host_seconds = 0;  // The step loop's own work. On a GPU it overlaps the step before.
};

}  // namespace bolide
