// A model's graph while it is being written, and the checkpoint that it draws on. Model files use it through Scope
// and Value.
//
// A finished graph opens with an Expand for each window, then each distinct Rotations, then each distinct
// PlanAttention, so that all that depends only on the step comes before the first layer. It ends with Sample.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ops/attention.h"
#include "ops/rotary_angle.h"
#include "ops/rows.h"
#include "weights/checkpoint.h"
#include "weights/quantized/layers.h"

namespace bolide::nn {

struct Precision {
  DType weights = DType::f32;  // Of matrices and of the KV cache. Gains and biases are always float32.
  DType activations = DType::f32;
  std::optional<Format> quantize;  // The layers' matrices are rounded to this.
  std::optional<Code> cache;       // If unset, the checkpoint decides.
  bool float_cache = false;        // Overrules the checkpoint.
};

// What is learnt about a model as its graph is written. See Model.
struct Facts {
  std::int64_t parameters = 0;
  std::int64_t max_context = 1 << 24;  // Past this, float32 cannot tell neighbouring positions apart.
  std::int64_t length_dependent_from = 0;
};

class Network {
 public:
  Network(const Checkpoint& checkpoint, Precision precision);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Precision& precision() const { return precision_; }
  const Facts& facts() const { return facts_; }
  Graph& graph() { return graph_; }

  // Counts the tensor as used, and its elements as parameters. Each tensor is taken once.
  WeightPtr take(const std::string& name, const std::vector<std::int64_t>& shape, DType dtype);
  WeightPtr take(WeightPtr weight, DType dtype);
  // Lets the checkpoint store a tensor that the model does not need.
  void ignore(const std::string& name) { accounted_.insert(name); }
  void limit_context(std::int64_t tokens);

  ValueId expanded(Expand::Output output) const { return graph_.nodes.front().outputs[output]; }
  // Equal arguments give the same value.
  ValueId rotations(const std::vector<float>& frequencies, const RotaryScaling& scaling);
  ValueId entries(int window);
  ValueId attention_plan(const AttentionShape& shape);
  // For the attention at this path.
  StateSpec new_state(const std::string& path, const AttentionShape& shape);
  // Values by the value that they come from and a key that says how, for making each only once.
  std::map<std::pair<ValueId, std::string>, ValueId>& derived_values() { return derived_values_; }

  // Fails if the checkpoint stores tensors that were neither taken nor ignored.
  Graph finish(ValueId logits);

 private:
  struct RotationsNode {
    std::vector<float> frequencies;
    RotaryScaling scaling;
    Node node;
  };

  const Checkpoint& checkpoint_;
  Precision precision_;
  Facts facts_;
  Graph graph_;
  std::set<std::string> accounted_;
  std::vector<RotationsNode> rotations_;
  std::optional<int> first_window_;
  std::vector<Node> later_expansions_;
  std::vector<Node> plans_;
  std::map<std::pair<ValueId, std::string>, ValueId> derived_values_;
  int states_ = 0;
};

}  // namespace bolide::nn
