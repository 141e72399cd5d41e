// The two handles that model files are written with. Both are cheap to copy, and must not outlive their Network.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nn/network.h"

namespace bolide::nn {

// An activation, of shape [rows, width] or [outputs, width], or a step's int32[rows] tokens or positions.
class Value {
 public:
  Value(Network& network, ValueId id) : network_(&network), id_(id) {}

  Network& network() const { return *network_; }
  ValueId id() const { return id_; }
  const std::string& name() const { return network_->graph().value(id_).name; }
  std::int64_t width() const { return network_->graph().type(id_).width(); }

  // Appends a node whose first input is this value, and returns its first output.
  template <class Kind>
  Value then(Kind op, std::vector<ValueId> other_inputs, std::string_view name) const {
    other_inputs.insert(other_inputs.begin(), id_);
    return {*network_, network_->graph().add(std::move(op), std::move(other_inputs), name).front()};
  }

 private:
  Network* network_;
  ValueId id_;
};

struct Block;

// A path in the checkpoint, such as model.layers.0.mlp. It names the weights below it and the values made from them.
class Scope {
 public:
  explicit Scope(Network& network) : network_(&network) {}

  Scope operator/(std::string_view name) const;
  // The scopes `name`.0 to `name`.(count - 1).
  std::vector<Block> blocks(std::string_view name, int count) const;
  const std::string& path() const { return path_; }
  Network& network() const { return *network_; }

  Value tokens() const { return {*network_, network_->expanded(Expand::tokens)}; }
  Value positions() const { return {*network_, network_->expanded(Expand::positions)}; }
  // The rows of `x` whose logits are wanted.
  Value output_rows(const Value& x) const { return x.then(SelectOutputs(), {}, "output_rows"); }

  // In the model's type.
  WeightPtr matrix(std::string_view name, std::int64_t rows, std::int64_t columns) const;
  // In float32.
  WeightPtr vector(std::string_view name, std::int64_t size) const;
  bool stores(std::string_view name) const;
  // For a buffer that some checkpoints store and the model does not need.
  void ignore(std::string_view name) const;

 private:
  Network* network_;
  std::string path_;
};

struct Block : Scope {
  int index;
};

}  // namespace bolide::nn
