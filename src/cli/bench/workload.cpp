#include "cli/bench/workload.h"

#include <random>

#include "core/error.h"

namespace bolide::cli {
namespace {

constexpr std::int64_t kMaxWorkloadTokens = 1'000'000'000;
constexpr int kWarmUpOutputLength = 16;
constexpr int kRequestsPerWarmUpRequest = 8;
// A prefix key covers every token before it, so changing these few changes all of a prompt's keys.
constexpr int kSaltedTokens = 8;

class PromptSource {
 public:
  PromptSource(const Target& target, const Drawing& drawing)
      : vocabulary_(drawing.vocabulary.value_or(target.vocabulary())),
        seeded_(drawing.seed),
        salt_(target.outlives_run() ? std::random_device()() : ~drawing.seed) {}

  std::vector<TimedRequest> draw(const Workload& workload) {
    std::vector<TimedRequest> requests(workload.requests);
    for (TimedRequest& request : requests) {
      request.prompt.reserve(workload.input_length);
      for (int index = 0; index < workload.input_length; ++index) {
        request.prompt.push_back(static_cast<Token>((index < kSaltedTokens ? salt_() : seeded_()) % vocabulary_));
      }
      request.output_length = workload.output_length;
      request.arrivals.reserve(workload.output_length);
    }
    return requests;
  }

 private:
  Token vocabulary_;
  std::mt19937_64 seeded_;
  std::mt19937_64 salt_;
};

std::vector<TimedRequest> run_checked(Target& target, const Workload& workload, PromptSource& prompts) {
  std::vector<TimedRequest> requests = prompts.draw(workload);
  target.run(requests, Clock::now(), {.temperature = workload.drawing.temperature, .streams = workload.streams()});
  check_lengths(requests);
  return requests;
}

}  // namespace

void check_total_tokens(std::int64_t tokens) {
  if (tokens > kMaxWorkloadTokens) {
    fail(ErrorCode::invalid_argument, "a workload may have at most {} tokens, but this one has {}", kMaxWorkloadTokens,
         tokens);
  }
}

WorkloadResult measure(Target& target, const Workload& workload) {
  check_total_tokens(workload.requests * (std::int64_t{workload.input_length} + workload.output_length));
  PromptSource prompts(target, workload.drawing);
  Workload warm_up = workload;
  warm_up.requests = std::clamp(workload.requests / kRequestsPerWarmUpRequest, 1, workload.streams());
  warm_up.output_length = std::min(workload.output_length, kWarmUpOutputLength);
  run_checked(target, warm_up, prompts);
  return {workload, time_requests(run_checked(target, workload, prompts))};
}

}  // namespace bolide::cli
