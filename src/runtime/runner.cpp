#include "runtime/runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "ops/rows.h"
#include "ops/sinks.h"
#include "runtime/shared_prefixes.h"

namespace bolide {
namespace {

constexpr std::int64_t kStateAlignment = 1024;
// No node has this condition. It keeps the recording of a body apart from that of the whole step.
constexpr std::uint32_t kWithoutSampler = 1U << 31;

bool involves_outputs(const Graph& graph, const Node& node) {
  const auto sized_by_outputs = [&](ValueId id) {
    return id != kNoValue && std::ranges::count(graph.type(id).shape, Dim(Symbol::outputs)) > 0;
  };
  return std::ranges::any_of(node.inputs, sized_by_outputs) || std::ranges::any_of(node.outputs, sized_by_outputs);
}

// Set if the node reads a page table.
std::optional<int> window_of(const Node& node) {
  if (const auto* expand = node.as<Expand>()) return expand->window;
  if (const auto* plan = node.as<PlanAttention>()) return plan->shape.window;
  if (const auto* attend = node.as<Attend>()) return attend->state.shape.window;
  return std::nullopt;
}

struct Extent {
  std::int64_t offset, bytes;
};

// The parts of a result that the plan reads. Neighbouring rows make one.
std::vector<Extent> extents_to_read(const Type& type, const StepPlan& plan) {
  if (plan.read_results) return {{0, type.bytes({plan.header().rows, plan.header().outputs})}};
  const std::int64_t row_bytes = type.bytes({.rows = 1, .outputs = 1});
  std::vector<Extent> extents;
  for (const int row : plan.result_rows) {
    const std::int64_t offset = row * row_bytes;
    if (extents.empty() || extents.back().offset + extents.back().bytes != offset) extents.push_back({offset, 0});
    extents.back().bytes += row_bytes;
  }
  return extents;
}

}  // namespace

Runner::Runner(Device& device, Program program, CachePages pages)
    : device_(device),
      program_(std::move(program)),
      groups_(program_.groups()),
      pages_(pages),
      adapters_(device, program_.limits, kMaxStepsInFlight) {
  const StepLimits& limits = program_.limits;
  step_stride_ = round_up(Step{limits.rows, limits.outputs, limits.spans, limits.pages}.bytes(), kStateAlignment);
  const std::int64_t step_bytes = step_stride_ * std::max<std::int64_t>(std::ssize(groups_), 1);
  const std::int64_t chosen_bytes = std::int64_t{sizeof(Chosen)} * limits.outputs;
  const std::int64_t newest_bytes = std::int64_t{sizeof(std::int32_t)} * limits.spans;

  constants_ = device.allocate(program_.constant_bytes);
  arena_ = device.allocate(program_.arena_bytes);
  step_ = device.allocate(step_bytes);
  chosen_ = device.allocate(chosen_bytes);
  newest_tokens_ = device.allocate(newest_bytes);
  cache_ = device.allocate(program_.cache_bytes(pages) + kStateAlignment * std::ssize(program_.states));
  std::int64_t offset = 0;
  for (const StateSpec& state : program_.states) {
    states_.push_back(cache_.get() + offset);
    const std::int64_t tokens = program_.page_size * this->pages(group_with(state.shape.window));
    offset += round_up(state.bytes_per_token() * tokens, kStateAlignment);
  }
  for (Flight& flight : flights_) {
    flight.step = device.allocate_staging(step_bytes);
    flight.chosen = device.allocate_staging(chosen_bytes);
    flight.done = device.make_event(/*timed=*/false);
  }
  std::vector<std::uint32_t> conditions(program_.graph.value_count());
  for (std::size_t i = 0; i < program_.launches.size(); ++i) {
    const Node& node = program_.graph.nodes[i];
    const Launch& launch = program_.launches[i];
    Addresses& addresses = addresses_.emplace_back();
    for (const Place& place : launch.inputs) addresses.inputs.push_back(address(place));
    for (const Place& place : launch.outputs) addresses.outputs.push_back(address(place));
    addresses.workspace = address(launch.workspace);
    addresses.group = group_with(window_of(node));
    addresses.needs_outputs = involves_outputs(program_.graph, node);
    for (const ValueId id : node.inputs) {
      const std::uint32_t condition = id == kNoValue ? 0 : conditions[id];
      addresses.fewer_inputs.push_back(condition ? nullptr : addresses.inputs[addresses.fewer_inputs.size()]);
      addresses.input_condition |= condition;
    }
    for (const ValueId id : node.outputs) conditions[id] = node.condition;
  }

  device.load(program_.constants, constants_.get());
  Flight& flight = flights_.front();
  std::memset(flight.step.get(), 0, newest_bytes);
  device.copy(newest_tokens_.get(), flight.step.get(), newest_bytes);
  flight.done->record();
  flight.done->wait();
}

Runner::~Runner() { device_.forget_recordings(); }

std::size_t Runner::group_with(std::optional<int> window) const {
  const auto group = std::ranges::find(groups_, window.value_or(-1), &StateGroup::window);
  return group == groups_.end() ? 0 : group - groups_.begin();
}

std::vector<Runner::Slab> Runner::slabs(std::size_t group) const {
  std::vector<Slab> slabs;
  for (const StateSpec& state : program_.states) {
    if (state.shape.window != groups_[group].window) continue;
    slabs.push_back({static_cast<std::byte*>(states_[state.index]), state.bytes_per_token() * program_.page_size});
  }
  return slabs;
}

void* Runner::address(const Place& place) const {
  if (place.space == Place::none) return nullptr;
  return (place.space == Place::constants ? constants_ : arena_).get() + place.offset;
}

Sizes Runner::bucket(const StepPlan& plan) const {
  const Step step = plan.header();
  const auto single_rows = static_cast<int>(std::ranges::count(plan.spans, 1, &Span::rows));
  Sizes sizes =
      device_.bucket({step.rows, step.outputs, single_rows, step.span_count - single_rows, adapters_.groups()},
                     program_.limits.sizes());
  sizes.conditions = adapters_.conditions();
  if (std::ranges::any_of(plan.spans, &Span::moved_sinks)) sizes.conditions |= MoveSinks::kCondition;
  sizes.shares_prefixes = shares_prefixes_;
  return sizes;
}

bool Runner::launch(std::size_t index, Sizes sizes) const {
  const Addresses& addresses = addresses_[index];
  if (addresses.needs_outputs && sizes.outputs == 0) return false;
  if (program_.graph.nodes[index].condition & ~sizes.conditions) return false;
  const bool has_all_inputs = (addresses.input_condition & ~sizes.conditions) == 0;
  program_.launches[index].kernel->launch(
      {.device = device_,
       .limits = program_.limits,
       .sizes = sizes,
       .inputs = has_all_inputs ? addresses.inputs : addresses.fewer_inputs,
       .outputs = addresses.outputs,
       .workspace = addresses.workspace,
       .step = reinterpret_cast<const Step*>(&step_[addresses.group * step_stride_]),
       .states = states_,
       .newest_tokens = reinterpret_cast<std::int32_t*>(newest_tokens_.get()),
       .chosen = reinterpret_cast<Chosen*>(chosen_.get()),
       .adapters = adapters_.addresses(sizes)});
  return true;
}

void Runner::submit(const StepPlan& plan) {
  const Sizes sizes = begin_step(plan);
  device_.run(sizes, [&] {
    for (std::size_t i = 0; i < addresses_.size(); ++i) launch(i, sizes);
  });
  end_step(plan);
}

void Runner::submit_body(const StepPlan& plan) {
  body_sizes_ = begin_step(plan);
  Sizes recording = body_sizes_;
  recording.conditions |= kWithoutSampler;
  device_.run(recording, [&] {
    for (std::size_t i = 0; i + 1 < addresses_.size(); ++i) launch(i, body_sizes_);
  });
  flights_[submitted_ % kMaxStepsInFlight].done->record();
}

void Runner::submit_sampler(const StepPlan& plan) {
  launch(addresses_.size() - 1, body_sizes_);
  end_step(plan);
}

Sizes Runner::begin_step(const StepPlan& plan) {
  const Step step = plan.header();
  const StepLimits& limits = program_.limits;
  if (step.rows == 0 || step.rows > limits.rows || step.outputs > limits.outputs || step.span_count > limits.spans ||
      step.page_count > limits.pages || submitted_ - finished_ == kMaxStepsInFlight) {
    fail(ErrorCode::internal, "cannot run a step of {} rows, {} outputs, {} spans and {} pages with {} in flight",
         step.rows, step.outputs, step.span_count, step.page_count, submitted_ - finished_);
  }
  Flight& flight = flights_[submitted_ % kMaxStepsInFlight];
  for (std::size_t group = 0; group == 0 || group < groups_.size(); ++group) {
    plan.write(&flight.step[group * step_stride_], group);
    if (group < groups_.size() && groups_[group].window == 0) {
      shares_prefixes_ =
          mark_shared_prefixes(*reinterpret_cast<Step*>(&flight.step[group * step_stride_]), program_.page_size);
    }
    device_.copy(&step_[group * step_stride_], &flight.step[group * step_stride_], step.bytes());
  }

  adapters_.prepare(plan);
  const Sizes sizes = bucket(plan);
  adapters_.send(sizes);
  return sizes;
}

void Runner::end_step(const StepPlan& plan) {
  Flight& flight = flights_[submitted_ % kMaxStepsInFlight];
  device_.copy(flight.chosen.get(), chosen_.get(), std::int64_t{sizeof(Chosen)} * std::ssize(plan.choices));
  flight.outcome = {.chosen = {reinterpret_cast<const Chosen*>(flight.chosen.get()), plan.choices.size()}};
  if (plan.read_results || !plan.result_rows.empty()) read_results(plan, flight);
  flight.done->record();
  ++submitted_;
}

void Runner::read_results(const StepPlan& plan, Flight& flight) {
  constexpr std::int64_t kAlignment = 16;
  std::vector<std::vector<Extent>> parts;
  std::int64_t total = 0;
  for (const ValueId result : program_.graph.results) {
    for (const Extent& extent : parts.emplace_back(extents_to_read(program_.graph.type(result), plan))) {
      total += extent.bytes;
    }
    total = round_up(total, kAlignment);
  }
  if (total > flight.results_capacity) {
    try {
      flight.results = device_.allocate_staging(total);
    } catch (const Error& error) {
      if (!plan.read_results && error.code() == ErrorCode::out_of_memory) return;
      throw;
    }
    flight.results_capacity = total;
  }

  std::byte* next = flight.results.get();
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const auto* source = static_cast<const std::byte*>(address(program_.results[i]));
    std::int64_t copied = 0;
    for (const auto& [offset, bytes] : parts[i]) {
      if (bytes > 0) device_.copy(next + copied, source + offset, bytes);
      copied += bytes;
    }
    flight.outcome.results.emplace_back(next, copied);
    next += round_up(copied, kAlignment);
  }
}

StepOutcome Runner::wait() {
  Flight& flight = flights_[finished_++ % kMaxStepsInFlight];
  flight.done->wait();
  adapters_.retire();
  return std::move(flight.outcome);
}

void Runner::fill_cache(std::span<const std::byte> pattern, std::int64_t pages) {
  const Buffer staging = device_.allocate_staging(std::ssize(pattern));
  std::ranges::copy(pattern, staging.get());
  for (std::size_t i = 0; i < states_.size(); ++i) {
    auto* const state = static_cast<std::byte*>(states_[i]);
    const std::int64_t total = program_.states[i].bytes_per_token() * program_.page_size * pages;
    std::int64_t filled = std::min<std::int64_t>(std::ssize(pattern), total);
    device_.copy(state, staging.get(), filled);
    for (; filled < total; filled *= 2) device_.copy(state + filled, state, std::min(filled, total - filled));
  }
  flights_.front().done->record();
  flights_.front().done->wait();
}

}  // namespace bolide
