#include "cli/bench/timing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"

namespace bolide::cli {
namespace {

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

}  // namespace

std::optional<Spread> spread_of(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const auto quantile = [&](double fraction) {
    const double place = fraction * static_cast<double>(values.size() - 1);
    return std::lerp(values[std::floor(place)], values[std::ceil(place)], place - std::floor(place));
  };
  return Spread{.mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size()),
                .median = quantile(0.5),
                .p90 = quantile(0.9),
                .p99 = quantile(0.99)};
}

double first_token_ms(const TimedRequest& request) {
  return 1e3 * seconds_between(request.sent, request.arrivals.front());
}

std::vector<double> between_tokens_ms(const TimedRequest& request) {
  std::vector<double> gaps;
  for (std::size_t index = 1; index < request.arrivals.size(); ++index) {
    gaps.push_back(1e3 * seconds_between(request.arrivals[index - 1], request.arrivals[index]));
  }
  return gaps;
}

void check_lengths(std::span<const TimedRequest> requests) {
  for (const TimedRequest& request : requests) {
    if (request.error) continue;
    if (request.usage.prompt_tokens == 0) {
      fail(ErrorCode::io, "a stream ended without its usage: does the server honour stream_options.include_usage?");
    }
    if (request.usage.output_tokens != request.output_length) {
      fail(ErrorCode::io, "a request gave {} tokens instead of {}: does the server honour ignore_eos?",
           request.usage.output_tokens, request.output_length);
    }
    if (request.arrivals.empty()) fail(ErrorCode::io, "a request ended without streaming any token");
  }
}

Timing time_requests(std::span<const TimedRequest> requests) {
  Timing timing;
  std::vector<double> firsts, gaps, rates;
  for (const TimedRequest& request : requests) {
    if (request.error) continue;
    timing.seconds = std::max(timing.seconds, seconds_between(requests.front().sent, request.arrivals.back()));
    timing.usage.prompt_tokens += request.usage.prompt_tokens;
    timing.usage.cached_tokens += request.usage.cached_tokens;
    timing.usage.output_tokens += request.usage.output_tokens;
    firsts.push_back(first_token_ms(request));
    std::ranges::copy(between_tokens_ms(request), std::back_inserter(gaps));
    const double decoding = seconds_between(request.arrivals.front(), request.arrivals.back());
    if (decoding > 0) rates.push_back(static_cast<double>(request.usage.output_tokens - 1) / decoding);
  }
  const auto per_second = [&](std::int64_t count) { return static_cast<double>(count) / timing.seconds; };
  timing.requests_per_second = per_second(std::ssize(firsts));
  timing.output_tokens_per_second = per_second(timing.usage.output_tokens);
  timing.total_tokens_per_second = per_second(timing.usage.prompt_tokens + timing.usage.output_tokens);
  timing.first_token_ms = spread_of(std::move(firsts));
  timing.between_tokens_ms = spread_of(std::move(gaps));
  timing.stream_tokens_per_second = spread_of(std::move(rates));
  return timing;
}

}  // namespace bolide::cli
