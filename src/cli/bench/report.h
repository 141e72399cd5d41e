// What a benchmark found, and how it reads as text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bolide/inspect.h"
#include "cli/bench/replay.h"
#include "cli/bench/step.h"
#include "cli/bench/workload.h"

namespace bolide::cli {

struct ProcessFacts {
  std::string device;
  ModelInfo model;
  double load_seconds = 0;
  std::int64_t peak_resident_bytes = 0;
  EngineStats totals;  // Warm-ups included.
};

struct BenchReport {
  std::string model;
  std::optional<std::string> url;
  std::optional<ProcessFacts> process;
  std::optional<WorkloadResult> workload;
  std::vector<ReplayResult> replays;
  std::vector<StepResult> steps;
};

// The text comes in parts, so that each shows as soon as it is measured.
std::string heading_text(const BenchReport& report);
std::string workload_text(const WorkloadResult& result);
std::string replay_text(const ReplayResult& result, const ReplayOptions& options);
std::string step_text(const StepResult& step);
std::string totals_text(const EngineStats& totals);
std::string memory_text(const ProcessFacts& process);

}  // namespace bolide::cli
