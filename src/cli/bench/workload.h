// Timing a load of fixed-length requests, whatever serves them. Prompts are random token ids that share no prefix, and
// a request that fails or has another length than was asked for fails the whole run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "cli/bench/timing.h"

namespace bolide::cli {

// How the tokens of prompts and answers are drawn.
struct Drawing {
  double temperature = 0.8;
  std::uint64_t seed = 0;
  std::optional<Token> vocabulary;  // Ids are drawn below this; the target's choice if unset.
};

struct Workload {
  int input_length = 128;
  int output_length = 128;
  int requests = 16;
  std::optional<int> concurrency;  // All at once if unset.
  Drawing drawing;

  int streams() const { return std::min(requests, concurrency.value_or(requests)); }
};

struct WorkloadResult {
  Workload workload;
  Timing timing;
};

// Fails if a run of so many tokens would take too much memory.
void check_total_tokens(std::int64_t tokens);

// Warms the target up, then times the workload.
WorkloadResult measure(Target& target, const Workload& workload);

}  // namespace bolide::cli
