// A computation in SSA form. Nodes stand in the order that they run, which also orders their effects on state.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/weight.h"
#include "ir/type.h"

namespace bolide {

using ValueId = std::int32_t;
// Stands for an optional input that is left out.
inline constexpr ValueId kNoValue = -1;

struct ValueInfo {
  Type type;
  std::string name;
  WeightPtr weight;  // Set for a constant.
};

// The types of a node's inputs. One that is left out, or past the end, is null.
class InputTypes {
 public:
  explicit InputTypes(std::vector<const Type*> types) : types_(std::move(types)) {}

  const Type* optional(std::size_t index) const { return index < types_.size() ? types_[index] : nullptr; }
  // Fails if the input is left out.
  const Type& operator[](std::size_t index) const;
  // Fails if the input is there with another type.
  void expect(std::size_t index, const Type& type) const;

 private:
  std::vector<const Type*> types_;
};

class Op {
 public:
  virtual ~Op() = default;

  // With whatever has been fused into it: "linear+gate".
  virtual std::string name() const = 0;
  // The types of the outputs. Fails if the inputs do not suit the op.
  virtual std::vector<Type> infer(const InputTypes& inputs) const = 0;
  // A node that writes state runs even if nothing uses its outputs.
  virtual bool writes_state() const { return false; }
};

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // If not 0, the node runs only in steps whose Sizes::conditions has this bit. In others, its outputs are left out of
  // the nodes that take them.
  std::uint32_t condition = 0;

  ValueId input(std::size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  bool has_input(std::size_t index) const { return input(index) != kNoValue; }
  template <class Kind>
  const Kind* as() const {
    return dynamic_cast<const Kind*>(op.get());
  }
};

class Graph {
 public:
  // The same weight gives the same value.
  ValueId constant(const WeightPtr& weight);

  // Makes a node and its outputs, which take `name`, without putting it into the graph.
  Node make(std::shared_ptr<const Op> op, std::vector<ValueId> inputs, std::string_view name);

  // Appends a node and returns its outputs.
  template <class Kind>
  std::vector<ValueId> add(Kind op, std::vector<ValueId> inputs, std::string_view name) {
    nodes.push_back(make(std::make_shared<const Kind>(std::move(op)), std::move(inputs), name));
    return nodes.back().outputs;
  }

  // References stay valid as the graph grows.
  const ValueInfo& value(ValueId id) const { return *values_[id]; }
  const Type& type(ValueId id) const { return value(id).type; }
  ValueId value_count() const { return static_cast<ValueId>(values_.size()); }

  // Fails unless every value is defined once, before its uses, with the type that its op gives it.
  void verify() const;

  std::vector<Node> nodes;
  // Values that can be read after a step has run.
  std::vector<ValueId> results;

 private:
  std::vector<Type> infer(const Op& op, std::span<const ValueId> inputs, std::string_view name) const;
  ValueId add_value(ValueInfo value);

  std::vector<std::shared_ptr<const ValueInfo>> values_;
  std::unordered_map<const Weight*, ValueId> constants_;
};

// One line a node.
std::string to_string(const Graph& graph, const Node& node);
std::string to_string(const Graph& graph);

}  // namespace bolide
