// Timing a load of fixed-length requests, whatever serves them. Prompts are random token ids that share no prefix, and
// a request that fails or has another length than was asked for fails the whole run.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "bolide/request.h"

namespace bolide::cli {

struct Workload {
  int input_length = 128;
  int output_length = 128;
  int requests = 16;
  std::optional<int> concurrency;  // All at once if unset.
  double temperature = 0.8;
  std::uint64_t seed = 0;
  std::optional<Token> vocabulary;  // Ids are drawn below this; the target's choice if unset.

  int streams() const { return std::min(requests, concurrency.value_or(requests)); }
};

using Clock = std::chrono::steady_clock;

// The record of one request.
struct Trace {
  std::vector<Token> prompt;
  Clock::time_point sent;
  std::vector<Clock::time_point> arrivals;  // Of each token, or each event where a server does not tell its tokens.
  Usage usage;
};

class Target {
 public:
  virtual ~Target() = default;

  virtual Token vocabulary() const = 0;
  // Whether an earlier run may have left prompts in its prefix cache.
  virtual bool outlives_run() const = 0;
  // Sends the prompts in order, `workload.streams()` at a time, and fills in the rest of each trace.
  virtual void run(const Workload& workload, std::vector<Trace>& traces) = 0;
};

struct Spread {
  double mean = 0;
  double median = 0;
  double p99 = 0;
};

struct WorkloadResult {
  Workload workload;
  double seconds = 0;
  Usage usage;
  double requests_per_second = 0;
  double output_tokens_per_second = 0;
  double total_tokens_per_second = 0;
  // Each is unset if there was nothing to measure.
  std::optional<Spread> first_token_ms;
  std::optional<Spread> between_tokens_ms;
  std::optional<Spread> stream_tokens_per_second;  // Without the first token.
};

// Warms the target up, then times the workload.
WorkloadResult measure(Target& target, const Workload& workload);

}  // namespace bolide::cli
