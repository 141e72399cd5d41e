// Runner::profile: the time of a step and of each of its kernels, beside the least work that they need.
#include <algorithm>
#include <set>

#include "core/error.h"
#include "ops/adapter.h"
#include "ops/linear.h"
#include "ops/rows.h"
#include "runtime/runner.h"

namespace bolide {
namespace {

void add_attention_work(const Attend& attend, const StepPlan& plan, KernelProfile& profile) {
  const AttentionShape& shape = attend.state.shape;
  const auto visible = [&](int length) { return shape.window ? std::min(length, shape.window) : length; };
  for (const Span& span : plan.spans) {
    profile.bytes += static_cast<double>(attend.state.bytes_per_token() * (visible(span.position + 1) + span.rows - 1));
    for (int row = 0; row < span.rows; ++row) {
      profile.flops += static_cast<double>(4 * shape.query_width() * visible(span.position + row + 1));
    }
  }
}

void add_adapter_work(const Graph& graph, const Node& node, const StepPlan& plan, KernelProfile& profile) {
  const LowRankShape shape = low_rank_shape(graph, node);
  std::set<const DeviceAdapter*> counted;
  for (const auto& [span, adapter] : plan.adapters) {
    double weights = 0;
    for (int part = 0; part < kMaxLowRankParts; ++part) {
      weights +=
          static_cast<double>(adapter->entries[shape.site].ranks[part]) * (shape.depth + shape.part_features[part]);
    }
    if (counted.insert(adapter).second) profile.bytes += weights * size_of(node.as<LowRank>()->weights);
    profile.flops += 2 * weights * (shape.on_outputs ? 1 : plan.spans[span].rows);
  }
}

void add_work(const Program& program, std::size_t index, const StepPlan& plan, KernelProfile& profile) {
  const Graph& graph = program.graph;
  const Node& node = graph.nodes[index];
  const Sizes sizes{plan.header().rows, plan.header().outputs};
  const auto bytes = [&](ValueId id) { return id == kNoValue ? 0 : static_cast<double>(graph.type(id).bytes(sizes)); };
  for (const ValueId output : node.outputs) profile.bytes += bytes(output);
  if (node.as<Embed>() || node.as<SelectOutputs>()) {
    profile.bytes += bytes(node.outputs.front());
    return;
  }
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    if (node.as<Linear>() && input == Linear::addend) continue;
    const Place& place = program.launches[index].inputs[input];
    profile.bytes +=
        place.space == Place::constants
            ? static_cast<double>(std::ranges::lower_bound(program.constants, place.offset, {}, &PlacedConstant::offset)
                                      ->constant.bytes)
            : bytes(node.inputs[input]);
  }
  if (node.as<LowRank>()) add_adapter_work(graph, node, plan, profile);
  if (const auto* attend = node.as<Attend>()) add_attention_work(*attend, plan, profile);
  if (node.as<Linear>()) {
    profile.flops += 2.0 * static_cast<double>(graph.type(node.input(Linear::x)).shape.front().at(sizes) *
                                               graph.type(node.input(Linear::weight)).elements(sizes));
  }
}

std::string kernel_name(const Graph& graph, const Node& node) {
  if (node.as<LowRank>()) {
    const LowRankShape shape = low_rank_shape(graph, node);
    return fmt::format("{} {}x{}", node.op->name(), shape.features, shape.depth);
  }
  if (!node.as<Linear>()) return node.op->name();
  const Weight& weight = *graph.value(node.input(Linear::weight)).weight;
  return fmt::format("{}{} {}x{}", node.op->name(), node.has_input(Linear::residual) ? "+residual" : "", weight.rows(),
                     weight.columns());
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

StepProfile Runner::profile(const StepPlan& plan) {
  constexpr double kSecondsToMeasure = 0.25;
  constexpr std::size_t kFewestSteps = 5, kMostSteps = 100, kKernelRounds = 3;
  const Graph& graph = program_.graph;
  std::vector<std::unique_ptr<Event>> marks(std::max(graph.nodes.size() + 1, kMaxStepsInFlight + std::size_t{1}));
  for (auto& mark : marks) mark = device_.make_event(/*timed=*/true);

  // The queue never drains, as in serving. The first steps also record the bucket's launches, so they do not count.
  std::vector<double> times;
  double total = 0;
  const auto mark = [&](std::size_t step) -> Event& { return *marks[step % (kMaxStepsInFlight + 1)]; };
  for (std::size_t step = 0; times.size() < kFewestSteps || (total < kSecondsToMeasure && step < kMostSteps); ++step) {
    submit(plan);
    mark(step).record();
    if (step > 0) wait();
    if (step < 2) continue;
    mark(step - 1).wait();
    total += times.emplace_back(mark(step - 1).seconds_since(mark(step - 2)));
  }
  wait();

  std::vector<std::vector<double>> kernel_times(graph.nodes.size());
  for (std::size_t round = 0; round < kKernelRounds; ++round) {
    // Work that is already queued keeps the host's launch time out of the figures.
    const int ahead = device_.is_asynchronous() ? kMaxStepsInFlight : 0;
    for (int i = 0; i < ahead; ++i) submit(plan);
    std::vector<bool> launched;
    marks.front()->record();
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
      launched.push_back(launch(i, bucket(plan)));
      marks[i + 1]->record();
    }
    for (int i = 0; i < ahead; ++i) wait();
    marks[graph.nodes.size()]->wait();
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
      if (launched[i]) kernel_times[i].push_back(marks[i + 1]->seconds_since(*marks[i]));
    }
  }

  StepProfile profile{.seconds = median(times)};
  DType weight_type = DType::f32;
  bool has_8_bit_products = false;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.as<Linear>()) weight_type = graph.type(node.input(Linear::weight)).dtype;
    has_8_bit_products |= node.as<Linear>() && node.has_input(Linear::x_scales);
    if (kernel_times[i].empty()) continue;
    const std::string name = kernel_name(graph, node);
    auto kernel = std::ranges::find(profile.kernels, name, &KernelProfile::name);
    if (kernel == profile.kernels.end()) kernel = profile.kernels.insert(kernel, {.name = name});
    ++kernel->launches;
    kernel->seconds += median(kernel_times[i]);
    add_work(program_, i, plan, *kernel);
  }
  const Ceilings ceilings = device_.ceilings(weight_type);
  profile.bytes_per_second = ceilings.bytes_per_second;
  profile.flops_per_second = ceilings.flops_per_second * (has_8_bit_products ? 2 : 1);
  return profile;
}

}  // namespace bolide
