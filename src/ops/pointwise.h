// Ops on single elements. Both operands of a binary op have the same type.
#pragma once

#include "ir/graph.h"
#include "ops/activation.h"

namespace bolide {

struct Activate final : Op {
  explicit Activate(Activation kind) : activation(kind) {}
  std::string name() const override { return "activate"; }
  std::vector<Type> infer(const InputTypes& inputs) const override { return {inputs[0]}; }

  Activation activation;
};

struct Binary final : Op {
  enum Kind { add, multiply };

  explicit Binary(Kind operation) : kind(operation) {}
  std::string name() const override { return kind == add ? "add" : "multiply"; }
  std::vector<Type> infer(const InputTypes& inputs) const override {
    inputs.expect(1, inputs[0]);
    return {inputs[1]};
  }

  Kind kind;
};

}  // namespace bolide
