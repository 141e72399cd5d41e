#include "cli/bench/workload.h"

#include <cmath>
#include <numeric>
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
  PromptSource(const Target& target, const Workload& workload)
      : vocabulary_(workload.vocabulary.value_or(target.vocabulary())),
        seeded_(workload.seed),
        salt_(target.outlives_run() ? std::random_device()() : ~workload.seed) {}

  std::vector<Trace> draw(const Workload& workload) {
    std::vector<Trace> traces(workload.requests);
    for (Trace& trace : traces) {
      trace.prompt.reserve(workload.input_length);
      for (int index = 0; index < workload.input_length; ++index) {
        trace.prompt.push_back(static_cast<Token>((index < kSaltedTokens ? salt_() : seeded_()) % vocabulary_));
      }
      trace.arrivals.reserve(workload.output_length);
    }
    return traces;
  }

 private:
  Token vocabulary_;
  std::mt19937_64 seeded_;
  std::mt19937_64 salt_;
};

std::vector<Trace> run_checked(Target& target, const Workload& workload, PromptSource& prompts) {
  std::vector<Trace> traces = prompts.draw(workload);
  target.run(workload, traces);
  for (const Trace& trace : traces) {
    if (trace.usage.output_tokens != workload.output_length) {
      fail(ErrorCode::io, "a request gave {} tokens instead of {}: does the server honour ignore_eos?",
           trace.usage.output_tokens, workload.output_length);
    }
    if (trace.arrivals.empty()) fail(ErrorCode::io, "a request ended without streaming any token");
  }
  return traces;
}

std::optional<Spread> spread_of(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const auto quantile = [&](double fraction) {
    const double place = fraction * static_cast<double>(values.size() - 1);
    return std::lerp(values[std::floor(place)], values[std::ceil(place)], place - std::floor(place));
  };
  return Spread{.mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size()),
                .median = quantile(0.5),
                .p99 = quantile(0.99)};
}

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

WorkloadResult summarize(const Workload& workload, const std::vector<Trace>& traces) {
  WorkloadResult result{.workload = workload};
  std::vector<double> firsts, gaps, rates;
  for (const Trace& trace : traces) {
    const std::vector<Clock::time_point>& arrivals = trace.arrivals;
    result.seconds = std::max(result.seconds, seconds_between(traces.front().sent, arrivals.back()));
    result.usage.prompt_tokens += trace.usage.prompt_tokens;
    result.usage.cached_tokens += trace.usage.cached_tokens;
    result.usage.output_tokens += trace.usage.output_tokens;
    firsts.push_back(1e3 * seconds_between(trace.sent, arrivals.front()));
    for (std::size_t index = 1; index < arrivals.size(); ++index) {
      gaps.push_back(1e3 * seconds_between(arrivals[index - 1], arrivals[index]));
    }
    const double decoding = seconds_between(arrivals.front(), arrivals.back());
    if (decoding > 0) rates.push_back(static_cast<double>(trace.usage.output_tokens - 1) / decoding);
  }
  const auto per_second = [&](std::int64_t count) { return static_cast<double>(count) / result.seconds; };
  result.requests_per_second = per_second(workload.requests);
  result.output_tokens_per_second = per_second(result.usage.output_tokens);
  result.total_tokens_per_second = per_second(result.usage.prompt_tokens + result.usage.output_tokens);
  result.first_token_ms = spread_of(std::move(firsts));
  result.between_tokens_ms = spread_of(std::move(gaps));
  result.stream_tokens_per_second = spread_of(std::move(rates));
  return result;
}

}  // namespace

WorkloadResult measure(Target& target, const Workload& workload) {
  const std::int64_t tokens = workload.requests * (std::int64_t{workload.input_length} + workload.output_length);
  if (tokens > kMaxWorkloadTokens) {
    fail(ErrorCode::invalid_argument, "a workload may have at most {} tokens, but this one has {}", kMaxWorkloadTokens,
         tokens);
  }
  PromptSource prompts(target, workload);
  Workload warm_up = workload;
  warm_up.requests = std::clamp(workload.requests / kRequestsPerWarmUpRequest, 1, workload.streams());
  warm_up.output_length = std::min(workload.output_length, kWarmUpOutputLength);
  run_checked(target, warm_up, prompts);
  return summarize(workload, run_checked(target, workload, prompts));
}

}  // namespace bolide::cli
