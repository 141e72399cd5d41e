// Ops that connect a graph to its step: rows come in as tokens and leave as chosen tokens.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace bolide {

// Gives expand_row() of each row, as three int32[rows] values.
struct Expand final : Op {
  enum Output { tokens, positions, entries };

  explicit Expand(std::optional<int> group_window = std::nullopt) : window(group_window) {}
  std::string name() const override { return "expand"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;

  std::optional<int> window;  // Of the state group whose entries it gives. Unset: the first group.
};

// Looks int32[rows] indexes up in a [count, width] table, which may be quantized.
struct Embed final : Op {
  enum Input { indexes, table };

  explicit Embed(DType result_type) : result(result_type) {}
  std::string name() const override { return "embed"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;

  DType result;
  bool twelve_bits = false;  // As in Linear.
};

// From [rows, width], the [outputs, width] rows that the step's choices name.
struct SelectOutputs final : Op {
  std::string name() const override { return "select_outputs"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;
};

// Answers the step's choices from float32[outputs, vocabulary] logits, and updates the slots' newest tokens.
struct Sample final : Op {
  std::string name() const override { return "sample"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;
  bool writes_state() const override { return true; }
};

}  // namespace bolide
