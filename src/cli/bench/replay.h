// Replaying a recorded trace of requests. They are sent on schedule however the target copes, and their times count
// from when they were due. Equal block ids are equal tokens within a run, and no run shares a block with another.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/workload.h"

namespace bolide::cli {

struct ReplayOptions {
  std::string file;
  int block_tokens = 512;
  std::optional<int> requests;  // The first so many; all if unset.
  std::vector<double> rates;    // Mean requests a second, a run for each. The trace's own if empty.
  double first_token_limit_ms = 5000;
  double between_tokens_limit_ms = 100;
  Drawing drawing;
  std::optional<std::string> svg_file;
};

struct TraceEntry {
  double milliseconds = 0;
  int input_length = 0;
  int output_length = 0;
  std::vector<std::uint64_t> blocks;
};

struct ReplayResult {
  double rate = 0;
  int requests = 0;
  int failed = 0;
  std::string first_error;
  // Of all requests; one that failed is within no limit. Between tokens, a request's own 99th percentile counts.
  double first_token_share = 0;
  double between_tokens_share = 0;
  double both_share = 0;
  Timing timing;
};

// Reads Mooncake's JSON lines. The entries are in order of time.
std::vector<TraceEntry> read_trace(const ReplayOptions& options);

// The rates of the runs to make.
std::vector<double> replay_rates(const std::vector<TraceEntry>& trace, const ReplayOptions& options);

// Warms the target up, then replays the trace. `run` tells the runs on one target apart. Fails if every request does.
ReplayResult replay(Target& target, const std::vector<TraceEntry>& trace, const ReplayOptions& options, double rate,
                    std::size_t run);

}  // namespace bolide::cli
