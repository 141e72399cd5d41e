#include "quantize/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/compile.h"
#include "core/error.h"
#include "ops/linear.h"
#include "ops/pointwise.h"
#include "ops/rotary.h"
#include "ops/rows.h"
#include "runtime/runner.h"

namespace bolide::quantize {
namespace {

constexpr std::int64_t kSampledTokens = 1024;

// Runs one window at a time, each from an empty cache.
class WindowRunner {
 public:
  WindowRunner(Graph graph, Device& device, int rows)
      : pages_(divide_up(rows, device.target().page_size)),
        runner_(device,
                compile(std::move(graph), device.target(),
                        {.rows = rows, .outputs = 1, .spans = 1, .pages = static_cast<int>(pages_.size())}),
                std::ssize(pages_)) {
    std::iota(pages_.begin(), pages_.end(), 0);
  }

  std::vector<std::vector<float>> results(const Window& window) {
    StepPlan plan{.read_results = true};
    plan.add({.prompt_length = static_cast<int>(window.size())}, window, pages_);
    runner_.submit(plan);
    const Graph& graph = runner_.program().graph;
    std::vector<std::vector<float>> results;
    const StepOutcome outcome = runner_.wait();
    for (const std::span<const std::byte> bytes : outcome.results) {
      const DType dtype = graph.type(graph.results[results.size()]).dtype;
      std::vector<float>& values = results.emplace_back(bytes.size() / size_of(dtype));
      convert(bytes.data(), dtype, values.data(), DType::f32, std::ssize(values));
    }
    return results;
  }

 private:
  std::vector<std::int32_t> pages_;
  Runner runner_;
};

bool depends_only_on_step(const Node& node) {
  return node.as<Expand>() || node.as<Rotations>() || node.as<PlanAttention>();
}

template <class Kind>
void renumber_state(Node& node, int index) {
  const auto op = std::make_shared<Kind>(*node.as<Kind>());
  op->state.index = index;
  node.op = op;
}

}  // namespace

void Magnitudes::add(std::span<const float> rows) {
  const std::size_t width = sums.size();
  for (std::size_t first = 0; first < rows.size(); first += width) {
    for (std::size_t column = 0; column < width; ++column) {
      const float magnitude = std::abs(rows[first + column]), peak = peaks[column];
      sums[column] += magnitude;
      peaks[column] = magnitude > peak ? magnitude : peak;
    }
  }
}

Calibration::Calibration(const Graph& graph, Device& device, std::vector<Window> windows)
    : graph_(graph), device_(device), windows_(std::move(windows)) {}

std::size_t Calibration::stage_end(const Site& first) const {
  const std::vector<Node>& nodes = graph_.nodes;
  std::vector<std::size_t> last_use(graph_.value_count());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const ValueId input : nodes[i].inputs) {
      if (input != kNoValue) last_use[input] = i;
    }
  }
  // The last node that needs something made before the one in hand.
  std::size_t needed_until = last_use[first.input];
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const auto* binary = nodes[i].as<Binary>();
    if (i >= needed_until && binary && binary->kind == Binary::add) return i + 1;
    if (depends_only_on_step(nodes[i])) continue;
    for (const ValueId output : nodes[i].outputs) needed_until = std::max(needed_until, last_use[output]);
  }
  fail(ErrorCode::unsupported, "{} cannot be calibrated: no residual sum follows it", graph_.value(first.input).name);
}

Graph Calibration::stage_graph(std::size_t end) const {
  Graph stage = graph_;
  stage.nodes.clear();
  stage.results = {graph_.nodes[end - 1].outputs.front()};
  std::ranges::copy_if(std::span(graph_.nodes).first(begin_), std::back_inserter(stage.nodes), depends_only_on_step);
  if (hidden_) {
    const ValueId indexes = stage.nodes.front().outputs[Expand::tokens];
    stage.nodes.push_back({std::make_shared<Embed>(hidden_->dtype()),
                           {indexes, stage.constant(hidden_)},
                           graph_.nodes[begin_ - 1].outputs});
  }
  int states = 0;
  for (Node node : std::span(graph_.nodes).subspan(begin_, end - begin_)) {
    if (node.as<AppendKv>()) renumber_state<AppendKv>(node, states++);
    if (node.as<Attend>()) renumber_state<Attend>(node, states - 1);
    stage.nodes.push_back(std::move(node));
  }
  return stage;
}

std::vector<Observation> Calibration::advance(std::span<const Site> left) {
  const std::size_t end = stage_end(left.front());
  Graph stage = stage_graph(end);
  const Type hidden_type = stage.type(stage.results.front());
  std::vector<Observation> seen;
  for (const Site& site : left) {
    const auto reads_input = [&](const Node& node) { return node.input(Linear::x) == site.input; };
    if (std::ranges::none_of(stage.nodes, reads_input)) break;
    stage.results.push_back(site.input);
    seen.push_back({Magnitudes(stage.type(site.input).width())});
  }

  std::int64_t tokens = 0, done = 0;
  for (const Window& window : windows_) tokens += std::ssize(window);
  // A stride that shared a factor with the windows' length would favour their first tokens, which are unlike the rest.
  const auto length = static_cast<int>(windows_.front().size());
  std::int64_t stride = divide_up(tokens, kSampledTokens);
  while (std::gcd(stride, length) != 1) ++stride;

  std::vector<float> hidden;
  hidden.reserve(tokens * hidden_type.width());
  std::vector<std::vector<float>> samples(seen.size());
  WindowRunner runner(std::move(stage), device_, length);
  for (Window& window : windows_) {
    const std::vector<std::vector<float>> results = runner.results(window);
    hidden.insert(hidden.end(), results.front().begin(), results.front().end());
    for (std::size_t i = 0; i < seen.size(); ++i) {
      const std::vector<float>& input = results[i + 1];
      seen[i].magnitudes.add(input);
      const std::int64_t width = std::ssize(left[i].channels);
      for (std::int64_t row = round_up(done, stride) - done; row < std::ssize(window); row += stride) {
        samples[i].insert(samples[i].end(), input.begin() + row * width, input.begin() + (row + 1) * width);
      }
    }
    std::iota(window.begin(), window.end(), static_cast<std::int32_t>(done));
    done += std::ssize(window);
  }

  for (std::size_t i = 0; i < seen.size(); ++i) {
    const std::string& name = graph_.value(left[i].input).name;
    if (!std::ranges::all_of(seen[i].magnitudes.sums, [](float sum) { return std::isfinite(sum); })) {
      fail(ErrorCode::numeric, "{} is not finite on the calibration text", name);
    }
    seen[i].samples =
        weight_from(name, {divide_up(tokens, stride), std::ssize(left[i].channels)}, std::move(samples[i]));
  }
  hidden_ = converted(weight_from("hidden", {tokens, hidden_type.width()}, std::move(hidden)), hidden_type.dtype);
  begin_ = end;
  return seen;
}

std::vector<float> product(Device& device, const WeightPtr& x, const WeightPtr& weight, DType dtype) {
  Graph graph;
  const ValueId indexes = graph.add(Expand(), {}, "step")[Expand::tokens];
  const Embed lookup(device.target().float32_activations ? DType::f32 : dtype);
  const ValueId rows = graph.add(lookup, {indexes, graph.constant(converted(x, dtype))}, x->name()).front();
  graph.results = graph.add(Linear(DType::f32), {rows, graph.constant(converted(weight, dtype))}, weight->name());
  Window all(x->rows());
  std::iota(all.begin(), all.end(), 0);
  return std::move(WindowRunner(std::move(graph), device, static_cast<int>(all.size())).results(all).front());
}

}  // namespace bolide::quantize
