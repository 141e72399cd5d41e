// A series of steps, told apart from any page size, and running one on a device.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/compile.h"
#include "ir/graph.h"
#include "runtime/device.h"

namespace bolide::test {

// The next tokens of one sequence.
struct Chunk {
  int sequence = 0;
  int rows = 1;
  int outputs = 1;  // Its last rows.
};

struct RowId {
  int sequence = 0;
  int position = 0;

  auto operator<=>(const RowId&) const = default;
};

std::int32_t random_token(RowId row);

// A sequence that begins with another's first pages, which earlier steps have filled.
struct Fork {
  int sequence = 0;
  int parent = 0;
  int tokens = 0;  // A multiple of every page size.
};

struct Scenario {
  std::vector<std::vector<Chunk>> steps;
  std::function<std::int32_t(RowId)> token = random_token;
  std::vector<Fork> forks;  // Parents come before their children.
};

// One result of one step, widened to float32.
struct Matrix {
  std::string name;
  std::int64_t width = 0;
  std::vector<RowId> rows;
  std::vector<float> values;
};

struct Trace {
  std::string tactics;
  std::vector<std::vector<Matrix>> steps;
};

struct RunOptions {
  std::uint64_t page_seed = 1;  // Pages are dealt in a random order.
  // The pages before this one stay unused. If it is 0, the cache starts full of NaN.
  std::int64_t first_page = 0;
  // If the graph samples, a token that the device has been given as a choice is passed as kNewestToken.
  bool use_newest_tokens = true;
  bool deterministic = false;
  CompileOptions compile;
};

// Compiles the graph once, and keeps two steps in flight.
Trace run(Device& device, Graph graph, const Scenario& scenario, const RunOptions& options = {});

}  // namespace bolide::test
