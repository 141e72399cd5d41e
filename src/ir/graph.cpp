#include "ir/graph.h"

#include <utility>

#include "core/error.h"

namespace bolide {

const Type& InputTypes::operator[](std::size_t index) const {
  if (!optional(index)) fail(ErrorCode::invalid_argument, "input {} is missing", index);
  return *types_[index];
}

void InputTypes::expect(std::size_t index, const Type& type) const {
  const Type* found = optional(index);
  if (found && *found != type) {
    fail(ErrorCode::invalid_argument, "input {} should be {}, found {}", index, to_string(type), to_string(*found));
  }
}

ValueId Graph::add_value(ValueInfo value) {
  values_.push_back(std::make_shared<const ValueInfo>(std::move(value)));
  return value_count() - 1;
}

ValueId Graph::constant(const WeightPtr& weight) {
  const auto [entry, added] = constants_.try_emplace(weight.get(), value_count());
  if (added) add_value({{weight->dtype(), {weight->shape().begin(), weight->shape().end()}}, weight->name(), weight});
  return entry->second;
}

std::vector<Type> Graph::infer(const Op& op, std::span<const ValueId> inputs, std::string_view name) const {
  std::vector<const Type*> types;
  for (const ValueId input : inputs) types.push_back(input == kNoValue ? nullptr : &type(input));
  try {
    return op.infer(InputTypes(std::move(types)));
  } catch (const Error& error) {
    fail(error.code(), "{} ({}): {}", name, op.name(), error.what());
  }
}

Node Graph::make(std::shared_ptr<const Op> op, std::vector<ValueId> inputs, std::string_view name) {
  Node node{std::move(op), std::move(inputs), {}};
  for (Type& type : infer(*node.op, node.inputs, name)) {
    const std::size_t index = node.outputs.size();
    node.outputs.push_back(add_value({std::move(type), index ? fmt::format("{}:{}", name, index) : std::string(name)}));
  }
  return node;
}

void Graph::verify() const {
  std::vector<bool> defined(values_.size());
  const auto require_defined = [&](ValueId id) {
    if (!defined[id] && !value(id).weight) fail(ErrorCode::internal, "{} is used before it is defined", value(id).name);
  };
  for (const Node& node : nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) require_defined(input);
    }
    std::vector<Type> types;
    for (const ValueId output : node.outputs) {
      if (defined[output]) fail(ErrorCode::internal, "{} is defined twice", value(output).name);
      defined[output] = true;
      types.push_back(type(output));
    }
    if (types != infer(*node.op, node.inputs, "a node")) {
      fail(ErrorCode::internal, "the outputs have the wrong types in {}", to_string(*this, node));
    }
  }
  for (const ValueId result : results) require_defined(result);
}

std::string to_string(const Graph& graph, const Node& node) {
  const auto list = [&](const std::vector<ValueId>& ids) {
    std::string text;
    for (const ValueId id : ids) {
      if (id == kNoValue) continue;
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", graph.value(id).name, to_string(graph.type(id)));
    }
    return text;
  };
  return fmt::format("{}({}) -> ({})", node.op->name(), list(node.inputs), list(node.outputs));
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) text += to_string(graph, node) + "\n";
  return text;
}

}  // namespace bolide
