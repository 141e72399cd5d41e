#include "cli/bench/replay.h"

#include <random>

#include "core/error.h"

namespace bolide::cli {
namespace {

constexpr int kWarmUpRequests = 4;
constexpr int kWarmUpTokens = 16;
constexpr double kLongestReplaySeconds = 30 * 86400;

double span_seconds(const std::vector<TraceEntry>& trace) {
  return (trace.back().milliseconds - trace.front().milliseconds) / 1e3;
}

std::vector<Token> draw_prompt(const TraceEntry& entry, int block_tokens, Token vocabulary, std::uint64_t salt) {
  std::vector<Token> prompt;
  prompt.reserve(entry.input_length);
  for (const std::uint64_t block : entry.blocks) {
    std::mt19937_64 random(salt + block);
    const int count = std::min(block_tokens, entry.input_length - static_cast<int>(prompt.size()));
    for (int index = 0; index < count; ++index) prompt.push_back(static_cast<Token>(random() % vocabulary));
  }
  return prompt;
}

// Stretches the trace's times, so that its bursts remain. Entries that all have one time are spread evenly.
std::vector<TimedRequest> schedule(const Target& target, const std::vector<TraceEntry>& trace,
                                   const ReplayOptions& options, double rate, std::size_t run) {
  const Drawing& drawing = options.drawing;
  const std::uint64_t salt = std::mt19937_64(target.outlives_run() ? std::random_device()() : drawing.seed + run)();
  const double span = span_seconds(trace), duration = static_cast<double>(trace.size() - 1) / rate;
  std::vector<TimedRequest> requests;
  for (const TraceEntry& entry : trace) {
    const double seconds = span > 0 ? (entry.milliseconds - trace.front().milliseconds) / 1e3 / span * duration
                                    : static_cast<double>(requests.size()) / rate;
    requests.push_back(
        {.prompt = draw_prompt(entry, options.block_tokens, drawing.vocabulary.value_or(target.vocabulary()), salt),
         .output_length = entry.output_length,
         .delay = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds))});
  }
  return requests;
}

ReplayResult judge(const std::vector<TimedRequest>& requests, const ReplayOptions& options, double rate) {
  ReplayResult result{.rate = rate, .requests = static_cast<int>(requests.size())};
  for (const TimedRequest& request : requests) {
    if (request.error) {
      if (result.failed++ == 0) result.first_error = request.error->what();
      continue;
    }
    const bool prompt = first_token_ms(request) <= options.first_token_limit_ms;
    const bool steady = spread_of(between_tokens_ms(request)).value_or(Spread()).p99 <= options.between_tokens_limit_ms;
    result.first_token_share += prompt;
    result.between_tokens_share += steady;
    result.both_share += prompt && steady;
  }
  if (result.failed == result.requests) fail(ErrorCode::io, "every request failed: {}", result.first_error);
  for (double* share : {&result.first_token_share, &result.between_tokens_share, &result.both_share}) {
    *share /= result.requests;
  }
  result.timing = time_requests(requests);
  return result;
}

}  // namespace

std::vector<double> replay_rates(const std::vector<TraceEntry>& trace, const ReplayOptions& options) {
  const auto gaps = static_cast<double>(trace.size() - 1);
  if (options.rates.empty() && span_seconds(trace) == 0) {
    fail(ErrorCode::invalid_argument, "the requests of {} all have one timestamp, so --rate is needed", options.file);
  }
  const std::vector<double> rates = options.rates.empty() ? std::vector{gaps / span_seconds(trace)} : options.rates;
  if (const double slowest = std::ranges::min(rates); !(gaps / slowest <= kLongestReplaySeconds)) {
    fail(ErrorCode::invalid_argument, "a replay may take at most {} s, but this one would take {:g}",
         kLongestReplaySeconds, gaps / slowest);
  }
  return rates;
}

ReplayResult replay(Target& target, const std::vector<TraceEntry>& trace, const ReplayOptions& options, double rate,
                    std::size_t run) {
  std::vector<TimedRequest> requests = schedule(target, trace, options, rate, run);
  measure(target, {.input_length = kWarmUpTokens,
                   .output_length = kWarmUpTokens,
                   .requests = kWarmUpRequests,
                   .drawing = options.drawing});
  const Clock::time_point start = Clock::now();
  target.run(requests, start, {.temperature = options.drawing.temperature, .records_errors = true});
  check_lengths(requests);
  for (TimedRequest& request : requests) request.sent = start + request.delay;
  return judge(requests, options, rate);
}

}  // namespace bolide::cli
