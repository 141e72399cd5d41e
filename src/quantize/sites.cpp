#include "quantize/sites.h"

#include <algorithm>
#include <numeric>

#include "ops/attention.h"
#include "ops/linear.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "quantize/recipes.h"

namespace bolide::quantize {
namespace {

class Tracer {
 public:
  explicit Tracer(const Graph& graph) : graph_(graph), makers_(graph.value_count()), uses_(graph.value_count()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId output : node.outputs) makers_[output] = &node;
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) ++uses_[input];
      }
    }
  }

  // Walks back from `value` through ops that are linear in each of its columns, and sets the site's sources if that
  // ends at constants. Nothing but its `users` may see the value change.
  bool trace(ValueId value, std::int64_t users, Site& site) const {
    const Node* node = makers_[value];
    if (!node || uses_[value] != users) return false;
    if (node->as<Linear>()) return take(*node, Linear::weight, Linear::bias, site);
    if (node->as<Norm>()) return take(*node, Norm::gain, Norm::bias, site);
    if (const auto* binary = node->as<Binary>()) {
      return binary->kind == Binary::multiply && (trace(node->input(0), 1, site) || trace(node->input(1), 1, site));
    }
    const auto* attend = node->as<Attend>();
    const Node* append = attend ? makers_[node->input(Attend::query)] : nullptr;
    if (!append || !append->as<AppendKv>() || !trace(append->input(AppendKv::value), 1, site)) return false;
    const AttentionShape& shape = attend->state.shape;
    for (std::int64_t& channel : site.channels) {
      channel = channel / shape.head_size / shape.group() * shape.head_size + channel % shape.head_size;
    }
    return true;
  }

 private:
  bool take(const Node& node, std::size_t factor, std::size_t bias, Site& site) const {
    std::vector<ValueId> sources = {node.input(factor)};
    if (node.has_input(bias)) sources.push_back(node.input(bias));
    const std::int64_t width = graph_.type(node.outputs.front()).width();
    const auto is_private = [&](ValueId id) { return uses_[id] == 1 && graph_.value(id).weight->rows() == width; };
    if (!std::ranges::all_of(sources, is_private)) return false;
    site.sources = std::move(sources);
    return true;
  }

  const Graph& graph_;
  std::vector<const Node*> makers_;
  std::vector<int> uses_;
};

}  // namespace

std::vector<Site> find_sites(const Graph& graph) {
  std::vector<Site> sites;
  for (const Node& node : graph.nodes) {
    if (!node.as<Linear>() || node.outputs.front() == graph.results.front()) continue;
    const auto known = std::ranges::find(sites, node.input(Linear::x), &Site::input);
    Site& site = known != sites.end() ? *known : sites.emplace_back(Site{.input = node.input(Linear::x)});
    site.weights.push_back(node.input(Linear::weight));
  }
  const Tracer tracer(graph);
  for (Site& site : sites) {
    site.channels.resize(graph.type(site.input).width());
    std::iota(site.channels.begin(), site.channels.end(), 0);
    tracer.trace(site.input, std::ssize(site.weights), site);
  }
  return sites;
}

std::vector<WeightPtr> constants_of(const Graph& graph) {
  std::vector<WeightPtr> constants(graph.value_count());
  for (ValueId id = 0; id < graph.value_count(); ++id) constants[id] = graph.value(id).weight;
  return constants;
}

void smooth(const Site& site, const std::vector<float>& scales, std::vector<WeightPtr>& constants) {
  for (const ValueId weight : site.weights) constants[weight] = rescaled(constants[weight], {.columns = scales});
  std::vector<float> rows(std::ranges::max(site.channels) + 1);
  for (std::size_t column = 0; column < scales.size(); ++column) rows[site.channels[column]] = 1 / scales[column];
  for (const ValueId source : site.sources) constants[source] = rescaled(constants[source], {.rows = rows});
}

}  // namespace bolide::quantize
