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

// The states with one window. They share a pool of pages, and a page table for each sequence.
struct StateGroup {
  int window = 0;
  std::int64_t page_bytes = 0;
  bool is_widest = false;
};

// How many pages the widest group has, and how many each of the others has.
struct CachePages {
  std::int64_t of(const StateGroup& group) const { return group.is_widest ? widest : others; }

  std::int64_t widest = 0;
  std::int64_t others = widest;
};

struct Program {
  // In the order of their first states.
  std::vector<StateGroup> groups() const;
  std::int64_t cache_bytes(CachePages pages) const;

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
