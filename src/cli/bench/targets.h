// What a benchmark's requests run on, and the record that each leaves.
#pragma once

#include <chrono>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bolide/engine.h"

namespace bolide::cli {

using Clock = std::chrono::steady_clock;

struct TimedRequest {
  std::vector<Token> prompt;
  int output_length = 0;
  Clock::duration delay{};  // It is not sent before this long after the start.

  Clock::time_point sent;
  std::vector<Clock::time_point> arrivals;  // Of each token, or each event where a server does not tell its tokens.
  Usage usage;
  std::optional<Error> error;
};

struct RunOptions {
  double temperature = 0;
  int streams = std::numeric_limits<int>::max();  // Requests open at a time.
  bool records_errors = false;                    // Otherwise a request that fails ends the run.
};

class Target {
 public:
  virtual ~Target() = default;

  virtual Token vocabulary() const = 0;
  // Whether an earlier run may have left prompts in its prefix cache.
  virtual bool outlives_run() const = 0;
  // Sends the requests in order and fills in their records. Their delays count from `start`.
  virtual void run(std::vector<TimedRequest>& requests, Clock::time_point start, const RunOptions& options) = 0;
};

std::unique_ptr<Target> engine_target(Engine& engine, const Sampling& sampling, const BeamSearch& beams = {});

// Any server with OpenAI's streamed completions. `url` may end before or after /v1, or with the whole route.
std::unique_ptr<Target> url_target(std::string url, const std::string& model, const std::string& api_key);

}  // namespace bolide::cli
