// Runs the real scheduler in simulated time, on a formula that stands for Llama-3.1-8B in FP8 on an H100.
//
//   simulate_scheduler POOL_TOKENS STEP_BUDGET_MS [TRACE REQUESTS RATE]
//
// Each load is run under both capacity policies, and under `fill` once more with end tokens, which hide the lengths.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>

#include "cli/bench/replay.h"
#include "executor/scheduler.h"

namespace bolide {
namespace {

constexpr StepLimits kLimits{.rows = 8192, .outputs = 2048, .spans = 2048, .pages = 1 << 18};
constexpr int kPageSize = 64, kTileRows = 256;
constexpr Token kEndTokens[] = {1};
// What the scheduler knows at first.
constexpr Work kIdeal{.steps = 2.7e-3, .rows = 6.5e-6, .keys_read = 19.6e-9, .keys_scored = 0.49e-9};

double step_seconds(const StepPlan& plan) {
  const auto rows = static_cast<double>(round_up(plan.tokens.size(), 64));
  double seconds = std::max(2.9e-3, 1.9e-3 + 11.1e-6 * rows + 1.5e-6 * static_cast<double>(plan.choices.size()));
  for (const Span& span : plan.spans) {
    seconds += span.rows == 1 ? 21e-9 * span.position : span.rows * (span.position + span.rows / 2.0) * 524288 / 780e12;
  }
  return seconds;
}

struct Setting {
  const char* name;
  CapacityPolicy policy;
  bool hides_lengths;
};

class SimulatedEngine final : public cli::Target {
 public:
  SimulatedEngine(const Setting& setting, int pool_tokens, double budget_seconds)
      : setting_(setting),
        scheduler_(kLimits, {.groups = {{pool_tokens / kPageSize}}, .page_size = kPageSize},
                   {.capacity = setting.policy, .budget = {budget_seconds, kTileRows, kTileRows}, .cost = {kIdeal}}) {}

  Token vocabulary() const override { return 128'000; }
  bool outlives_run() const override { return false; }

  // As on a GPU, a step is planned while the one before it runs.
  void run(std::vector<cli::TimedRequest>& requests, cli::Clock::time_point start, const cli::RunOptions&) override {
    before_ = scheduler_.stats();
    const double origin = now_;
    const auto due = [&](std::size_t i) { return origin + std::chrono::duration<double>(requests[i].delay).count(); };
    std::array<Claims, 2> claims;
    std::size_t next = 0;
    for (bool is_running = false; next < requests.size() || !scheduler_.is_idle() || is_running;) {
      if (scheduler_.is_idle() && !is_running) now_ = std::max(now_, due(next));
      for (; next < requests.size() && due(next) <= now_; ++next) add(requests[next], start, due(next));
      const bool has_rows = scheduler_.schedule(plan_, claims[1]);
      claims[1].stats.seconds = step_seconds(plan_);
      if (is_running) {
        scheduler_.set_time(now_ += claims[0].stats.seconds);
        scheduler_.commit(claims[0], {.chosen = zeros_});
        record(start + std::chrono::duration_cast<cli::Clock::duration>(std::chrono::duration<double>(now_ - origin)));
      }
      std::swap(claims[0], claims[1]);
      is_running = has_rows;
    }
  }

  // Of the last run.
  void print(const std::string& load, const cli::Timing& timing, const std::string& more = "") const {
    const EngineStats after = scheduler_.stats();
    const auto rows = static_cast<double>(after.rows - before_.rows);
    const Usage& usage = timing.usage;
    const double needed = static_cast<double>(usage.prompt_tokens - usage.cached_tokens + usage.output_tokens);
    fmt::print("{:<16} {:<12} {:>8.0f} {:>9.0f} {:>11} {:>10.1f}% {:>10.1f} {}\n", load, setting_.name,
               timing.output_tokens_per_second, rows / static_cast<double>(after.steps - before_.steps),
               after.preemptions - before_.preemptions, std::max(100 * (rows / needed - 1), 0.0),
               timing.between_tokens_ms.value().p99, more);
  }

 private:
  struct Entry final : Recipient {
    explicit Entry(cli::TimedRequest& timed) : request(timed) {}
    cli::TimedRequest& request;
  };

  void add(cli::TimedRequest& request, cli::Clock::time_point start, double arrival) {
    request.sent = start + request.delay;
    request.usage.prompt_tokens = std::ssize(request.prompt);
    Job job{.id = next_id_++, .prompt = request.prompt, .max_tokens = request.output_length, .arrival = arrival};
    if (setting_.hides_lengths) job.end_tokens = kEndTokens;
    job.recipient = std::make_unique<Entry>(request);
    scheduler_.add(std::move(job));
  }

  void record(cli::Clock::time_point time) {
    const Report report = std::exchange(scheduler_.report(), {});
    for (const Result& result : report.results) {
      cli::TimedRequest& request = static_cast<Entry*>(result.recipient)->request;
      request.arrivals.push_back(time);
      request.usage.cached_tokens = result.cached_tokens;
      ++request.usage.output_tokens;
    }
  }

  Setting setting_;
  Scheduler scheduler_;
  StepPlan plan_;
  std::vector<Chosen> zeros_ = std::vector<Chosen>(kLimits.outputs);
  EngineStats before_;
  RequestId next_id_ = 0;
  double now_ = 0;
};

void simulate(const std::vector<std::string>& arguments) {
  const auto each_setting = [&](const auto& run) {
    for (const Setting& setting :
         {Setting{"fill", CapacityPolicy::fill, false}, Setting{"fill, hidden", CapacityPolicy::fill, true},
          Setting{"never-evict", CapacityPolicy::never_evict, false}}) {
      SimulatedEngine engine(setting, std::stoi(arguments[0]), std::stod(arguments[1]) / 1e3);
      run(engine);
    }
  };
  fmt::print("load             policy       tokens/s rows/step preemptions  recomputed p99 gap ms\n");
  if (arguments.size() == 5) {
    const cli::ReplayOptions options{.file = arguments[2], .requests = std::stoi(arguments[3])};
    return each_setting([&](SimulatedEngine& engine) {
      const cli::ReplayResult result = replay(engine, read_trace(options), options, std::stod(arguments[4]), 0);
      engine.print("trace", result.timing,
                   fmt::format("first token: {:.1f}% within 5 s, median {:.0f} ms, p99 {:.0f} ms",
                               100 * result.first_token_share, result.timing.first_token_ms.value().median,
                               result.timing.first_token_ms.value().p99));
    });
  }
  for (const cli::Workload& load : {cli::Workload{128, 128, 6000}, cli::Workload{1000, 1000, 1000},
                                    cli::Workload{2048, 128, 600}, cli::Workload{5000, 500, 400}}) {
    each_setting([&](SimulatedEngine& engine) {
      engine.print(fmt::format("{} x {}/{}", load.requests, load.input_length, load.output_length),
                   measure(engine, load).timing);
    });
  }
}

}  // namespace
}  // namespace bolide

int main(int count, char** arguments) {
  if (count != 3 && count != 6) {
    fmt::print(stderr, "usage: simulate_scheduler POOL_TOKENS STEP_BUDGET_MS [TRACE REQUESTS RATE]\n");
    return 2;
  }
  bolide::simulate({arguments + 1, arguments + count});
}
