#include "cli/bench/report.h"
#include "cli/bench/targets.h"
#include "cli/commands.h"
#include "cli/json_report.h"
#include "cli/terminal.h"
#include "core/host.h"

namespace bolide::cli {

int run_bench(const BenchOptions& options) {
  std::vector<StepMix> mixes;
  for (const std::string& step : options.steps) mixes.push_back(parse_step_mix(step));
  const auto show = [&](const std::string& text) {
    if (!options.json) print(text);
  };

  BenchReport report{.model = options.engine.model, .url = options.url};
  std::optional<Engine> engine;
  if (!options.url) {
    const Clock::time_point start = Clock::now();
    engine.emplace(options.engine);
    report.process = {.device = engine->memory_plan().device.name,
                      .model = engine->model(),
                      .load_seconds = std::chrono::duration<double>(Clock::now() - start).count()};
  }
  show(heading_text(report));

  if (options.workload) {
    const auto target = engine ? engine_target(*engine) : url_target(*options.url, report.model, options.api_key);
    report.workload = measure(*target, *options.workload);
    show(workload_text(*report.workload));
  }
  for (const StepMix& mix : mixes) show(step_text(report.steps.emplace_back(measure(*engine, mix))));
  if (report.process) {
    report.process->peak_resident_bytes = peak_resident_bytes();
    show(memory_text(*report.process));
  }
  if (options.json) print(bench_json(report));
  return 0;
}

}  // namespace bolide::cli
