#include <fstream>

#include "cli/bench/plot.h"
#include "cli/bench/report.h"
#include "cli/bench/targets.h"
#include "cli/commands.h"
#include "cli/json_report.h"
#include "cli/terminal.h"
#include "core/error.h"
#include "core/host.h"

namespace bolide::cli {
namespace {

void write_text(const std::string& path, std::string_view text, std::ios::openmode mode) {
  std::ofstream file(path, mode);
  if (!(file << text << std::flush))
    fail(ErrorCode::io, "cannot write {}: {}", path, std::generic_category().message(errno));
}

void write_svg(const BenchReport& report, const ReplayOptions& options) {
  const std::string title =
      fmt::format("{} {}, {} requests", report.model, report.url ? "at " + *report.url : "on " + report.process->device,
                  report.replays.front().requests);
  write_text(*options.svg_file, latency_svg(title, report.replays, options), std::ios::trunc);
}

}  // namespace

int run_bench(const BenchOptions& options) {
  std::vector<StepMix> mixes;
  for (const std::string& step : options.steps) mixes.push_back(parse_step_mix(step));
  std::vector<TraceEntry> trace;
  std::vector<double> rates;
  if (options.replay) {
    trace = read_trace(*options.replay);
    rates = replay_rates(trace, *options.replay);
    // So that a wrong path fails before the long work.
    if (options.replay->svg_file) write_text(*options.replay->svg_file, "", std::ios::app);
  }
  const auto show = [&](const std::string& text) {
    if (!options.json) print(text);
  };

  BenchReport report{.model = options.engine.model, .url = options.url};
  std::optional<Engine> engine;
  if (!options.url) {
    const Clock::time_point start = Clock::now();
    EngineOptions settings = options.engine;
    for (const StepMix& mix : mixes) settings.enable_adapters |= mix.adapters > 0;
    engine.emplace(settings);
    report.process = {.device = engine->memory_plan().device.name,
                      .model = engine->model(),
                      .load_seconds = std::chrono::duration<double>(Clock::now() - start).count()};
  }
  show(heading_text(report));

  const auto target = engine ? engine_target(*engine, options.sampling, options.beams)
                             : url_target(*options.url, report.model, options.api_key);
  if (options.workload) {
    report.workload = measure(*target, *options.workload);
    show(workload_text(*report.workload));
  }
  for (const double rate : rates) {
    report.replays.push_back(replay(*target, trace, *options.replay, rate, report.replays.size()));
    show(replay_text(report.replays.back(), *options.replay));
    if (options.replay->svg_file) write_svg(report, *options.replay);
  }
  for (const StepMix& mix : mixes) show(step_text(report.steps.emplace_back(measure(*engine, mix, options.sampling))));
  if (report.process) {
    report.process->peak_resident_bytes = peak_resident_bytes();
    report.process->totals = engine->stats();
    show(totals_text(report.process->totals) + memory_text(*report.process));
  }
  if (options.json) print(bench_json(report));
  for (const ReplayResult& result : report.replays) {
    if (result.failed == 0) continue;
    fail(ErrorCode::io, "{} of {} requests failed at {:.3g} a second, the first because {}", result.failed,
         result.requests, result.rate, result.first_error);
  }
  return 0;
}

}  // namespace bolide::cli
