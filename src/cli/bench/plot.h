// Latency against throughput, drawn as an SVG with a point for each replayed rate.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/bench/replay.h"

namespace bolide::cli {

std::string latency_svg(std::string_view title, std::span<const ReplayResult> results, const ReplayOptions& options);

}  // namespace bolide::cli
