// A compiled graph: the launches of a step, and where each value lives. It holds no device memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ops/attention.h"
#include "runtime/device.h"
#include "runtime/tactic.h"

namespace bolide {

struct Place {
  enum Space { none, constants, arena };

  Space space = none;
  std::int64_t offset = 0;
};

struct Launch {
  std::string_view tactic;
  std::unique_ptr<Kernel> kernel;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  Place workspace;
};

struct Program {
  std::int64_t page_bytes() const {
    std::int64_t bytes = 0;
    for (const StateSpec& state : states) bytes += state.bytes_per_token() * page_size;
    return bytes;
  }

  Graph graph;                   // After fusion.
  std::vector<Launch> launches;  // One for each of the graph's nodes.
  std::vector<Place> results;    // One for each of the graph's results.
  std::vector<PlacedConstant> constants;
  std::vector<StateSpec> states;
  StepLimits limits;
  int page_size = 0;
  std::int64_t constant_bytes = 0;
  std::int64_t arena_bytes = 0;
};

}  // namespace bolide
