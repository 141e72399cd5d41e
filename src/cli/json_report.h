// What `--json` prints.
#pragma once

#include <string>

#include "bolide/inspect.h"
#include "bolide/perplexity.h"
#include "cli/bench/report.h"

namespace bolide::cli {

std::string inspection_json(const std::string& name, const Inspection& inspection);
std::string perplexity_json(const PerplexityOptions& options, const PerplexityReport& report);
std::string bench_json(const BenchReport& report);

}  // namespace bolide::cli
