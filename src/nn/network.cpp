#include "nn/network.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/quantized.h"
#include "ops/rotary.h"

namespace bolide::nn {
namespace {

std::string numbered(std::string_view name, std::size_t index) {
  return index == 0 ? std::string(name) : fmt::format("{}.{}", name, index);
}

void refuse_unused(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNamed = 5;
  if (names.empty()) return;
  std::string list = names.front();
  for (std::size_t i = 1; i < std::min(names.size(), kMostNamed); ++i) list += ", " + names[i];
  if (names.size() > kMostNamed) list += fmt::format(" and {} more", names.size() - kMostNamed);
  fail(ErrorCode::corrupt, "the checkpoint stores tensors that the model in its config.json does not use: {}", list);
}

}  // namespace

Network::Network(const Checkpoint& checkpoint, Precision precision) : checkpoint_(checkpoint), precision_(precision) {
  if (precision.quantize && checkpoint.quantized_layers()) {
    fail(ErrorCode::invalid_argument, "cannot quantize to {}: the checkpoint is already quantized",
         to_string(*precision.quantize));
  }
  graph_.add(Expand(), {}, "step");
}

WeightPtr Network::take(const std::string& name, const std::vector<std::int64_t>& shape, DType dtype) {
  WeightPtr weight = checkpoint_.weight(name, shape);
  if (!accounted_.insert(name).second) fail(ErrorCode::internal, "the model takes {} twice", name);
  return take(std::move(weight), dtype);
}

WeightPtr Network::take(WeightPtr weight, DType dtype) {
  facts_.parameters += weight->rows() * weight->columns();
  return converted(std::move(weight), dtype);
}

void Network::limit_context(std::int64_t tokens) { facts_.max_context = std::min(facts_.max_context, tokens); }

ValueId Network::rotations(const std::vector<float>& frequencies, const RotaryScaling& scaling) {
  for (const RotationsNode& known : rotations_) {
    if (known.frequencies == frequencies && known.scaling.amplitude == scaling.amplitude &&
        known.scaling.dynamic_from == scaling.dynamic_from && known.scaling.dynamic_factor == scaling.dynamic_factor) {
      return known.node.outputs.front();
    }
  }
  if (const std::int64_t from = scaling.dynamic_from + std::int64_t{1}; from > 1) {
    facts_.length_dependent_from = facts_.length_dependent_from ? std::min(facts_.length_dependent_from, from) : from;
  }
  const std::string name = numbered("rotations", rotations_.size());
  const ValueId input = graph_.constant(weight_from(name + ".frequencies", {std::ssize(frequencies)}, frequencies));
  rotations_.push_back({frequencies, scaling, graph_.make(std::make_shared<Rotations>(scaling), {input}, name)});
  return rotations_.back().node.outputs.front();
}

ValueId Network::entries(int window) {
  if (!first_window_) first_window_ = window;
  if (window == first_window_) return expanded(Expand::entries);
  for (const Node& known : later_expansions_) {
    if (known.as<Expand>()->window == window) return known.outputs[Expand::entries];
  }
  const std::string name = numbered("step", later_expansions_.size() + 1);
  return later_expansions_.emplace_back(graph_.make(std::make_shared<Expand>(window), {}, name))
      .outputs[Expand::entries];
}

ValueId Network::attention_plan(const AttentionShape& shape) {
  for (const Node& plan : plans_) {
    if (plan.as<PlanAttention>()->shape == shape) return plan.outputs.front();
  }
  plans_.push_back(graph_.make(std::make_shared<PlanAttention>(shape), {}, numbered("attention_plan", plans_.size())));
  return plans_.back().outputs.front();
}

StateSpec Network::new_state(const std::string& path, const AttentionShape& shape) {
  const QuantizedLayers* layers = checkpoint_.quantized_layers();
  const CacheScales scales = layers ? layers->cache_scales(path) : CacheScales{};
  accounted_.insert(scales.tensors.begin(), scales.tensors.end());
  StateSpec state{states_++, shape, precision_.weights};
  if (precision_.cache == Code::int8) {
    state.coding = {.code = Code::int8};
  } else if (precision_.cache || (layers && layers->scheme().fp8_cache && !precision_.float_cache)) {
    state.coding = {Code::fp8, scales.key, scales.value};
  }
  return state;
}

Graph Network::finish(ValueId logits) {
  std::vector<std::string> unused = checkpoint_.stored_names();
  std::erase_if(unused, [&](const std::string& name) { return accounted_.contains(name); });
  refuse_unused(unused);

  auto place = graph_.nodes.begin() + 1;
  for (const Node& expansion : later_expansions_) place = graph_.nodes.insert(place, expansion) + 1;
  for (const RotationsNode& rotations : rotations_) place = graph_.nodes.insert(place, rotations.node) + 1;
  graph_.nodes.insert(place, plans_.begin(), plans_.end());
  graph_.add(Sample(), {logits}, "sample");
  graph_.results = {logits};
  graph_.verify();
  return std::move(graph_);
}

}  // namespace bolide::nn
