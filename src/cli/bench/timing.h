// Figures from the records of finished requests.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cli/bench/targets.h"

namespace bolide::cli {

struct Spread {
  double mean = 0;
  double median = 0;
  double p90 = 0;
  double p99 = 0;
};

struct Timing {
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

std::optional<Spread> spread_of(std::vector<double> values);
double first_token_ms(const TimedRequest& request);
std::vector<double> between_tokens_ms(const TimedRequest& request);

// Fails if a request that reported no error has another length than was asked for.
void check_lengths(std::span<const TimedRequest> requests);
// Leaves out the requests that failed. At least one must have finished.
Timing time_requests(std::span<const TimedRequest> requests);

}  // namespace bolide::cli
