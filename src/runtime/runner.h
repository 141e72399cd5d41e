// A program loaded onto a device, with its cache. Steps are queued by submit() and come back in order from wait().
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "bolide/inspect.h"
#include "runtime/adapter_feed.h"
#include "runtime/device.h"
#include "runtime/program.h"
#include "runtime/step_plan.h"

namespace bolide {

// Valid until the next submit().
struct StepOutcome {
  std::span<const Chosen> chosen;
  // What was read of each of the graph's results, dense, in its own type. Empty if nothing was.
  std::vector<std::span<const std::byte>> results;
};

class Runner {
 public:
  static constexpr int kMaxStepsInFlight = 2;

  // One state's part of the cache: page p lies at `first + p * page_bytes`.
  struct Slab {
    std::byte* first;
    std::int64_t page_bytes;
  };

  // Loads the weights. Each group's pages are numbered from 0; their contents are undefined until a step writes them.
  Runner(Device& device, Program program, CachePages pages);
  Runner(Device& device, Program program, std::int64_t pages) : Runner(device, std::move(program), CachePages{pages}) {}
  ~Runner();

  const Program& program() const { return program_; }
  const std::vector<StateGroup>& groups() const { return groups_; }
  std::int64_t pages(std::size_t group) const { return pages_.of(groups_[group]); }
  // That every group has.
  std::int64_t pages() const { return std::min(pages_.widest, pages_.others); }
  std::vector<Slab> slabs(std::size_t group) const;
  Device& device() const { return device_; }

  // The step is within the program's limits, and fewer than kMaxStepsInFlight are waiting for wait().
  void submit(const StepPlan& plan);
  // The same in two halves, for a program that ends with its sampler. Between them the caller may wait() for the step
  // before, and queue what only the sampler reads.
  void submit_body(const StepPlan& plan);
  void wait_for_body() { flights_[submitted_ % kMaxStepsInFlight].done->wait(); }
  void submit_sampler(const StepPlan& plan);
  StepOutcome wait();

  // Runs the step many times. No step may be in flight.
  StepProfile profile(const StepPlan& plan);
  // Repeats the pattern over the cache's first pages. No step may be in flight.
  void fill_cache(std::span<const std::byte> pattern, std::int64_t pages);

 private:
  // The host's side of one step in flight.
  struct Flight {
    Buffer step;
    Buffer chosen;
    Buffer results;
    std::int64_t results_capacity = 0;
    std::unique_ptr<Event> done;
    StepOutcome outcome;
  };

  struct Addresses {
    std::vector<void*> inputs;
    std::vector<void*> outputs;
    void* workspace;
    std::size_t group;
    bool needs_outputs;
    // For steps without `input_condition`, which leave out the inputs that depend on it.
    std::vector<void*> fewer_inputs;
    std::uint32_t input_condition = 0;
  };

  std::size_t group_with(std::optional<int> window) const;
  void* address(const Place& place) const;
  // Of the step that was submitted last.
  Sizes bucket(const StepPlan& plan) const;
  // Returns false if the node has nothing to do in a step of these sizes.
  bool launch(std::size_t index, Sizes sizes) const;
  // Sends the step to the device, and returns its bucket.
  Sizes begin_step(const StepPlan& plan);
  void end_step(const StepPlan& plan);
  void read_results(const StepPlan& plan, Flight& flight);

  Device& device_;
  Program program_;
  std::vector<StateGroup> groups_;
  CachePages pages_;
  std::int64_t step_stride_;  // Each group has a Step of its own, so a kernel knows of one page table only.
  Buffer constants_, arena_, cache_, step_, newest_tokens_, chosen_;
  AdapterFeed adapters_;
  std::vector<void*> states_;
  std::vector<Addresses> addresses_;
  std::array<Flight, kMaxStepsInFlight> flights_;
  bool shares_prefixes_ = false;  // In the step that was submitted last.
  Sizes body_sizes_;
  std::int64_t submitted_ = 0;
  std::int64_t finished_ = 0;
};

}  // namespace bolide
