// Builds graphs from unfused ops, with every weight, gain and bias random and values of about unit size.
//
// The same calls give the same weights and value ids whatever the type of the activations.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/norm.h"
#include "support/random.h"

namespace bolide::test {

struct AttentionOptions {
  AttentionShape shape;
  bool bias = false;
  bool rotate = false;
  bool head_norms = false;
};

class RandomGraph {
 public:
  static constexpr int kVocabulary = 101;

  RandomGraph(DType weights, DType activations);

  // Rows of a table differ in size and in mean, so that a norm has something to do.
  ValueId table(int width, int rows = kVocabulary);
  ValueId embed(ValueId table);
  ValueId input(int width) { return embed(table(width)); }

  ValueId linear(ValueId x, int out, bool bias = false);
  // Over `group` columns at a time; 0 for the whole row.
  ValueId norm(Norm::Kind kind, ValueId x, int group = 0);
  ValueId activate(Activation activation, ValueId x);
  ValueId add(ValueId a, ValueId b);
  ValueId multiply(ValueId a, ValueId b);
  ValueId gate(ValueId x, int out, Activation activation = Activation::silu, bool bias = false);
  // With its query, key and value products, and a state of its own.
  ValueId attention(ValueId x, const AttentionOptions& options);

  ValueId outputs_of(ValueId x);
  // A float32 product with `table`, or with a weight of its own.
  ValueId logits(ValueId x, ValueId table);
  ValueId logits(ValueId x) { return logits(x, matrix(kVocabulary, width_of(x))); }
  void sample(ValueId logits);

  // A whole model, whose logits are sampled: Llama's layers if `options.rotate`, else GPT-2's.
  ValueId model(int width, int layers, const AttentionOptions& options);

  ValueId matrix(int out, int in);
  void keep(ValueId result) { graph.results.push_back(result); }

  Graph graph;

 private:
  template <class Kind>
  ValueId append(Kind op, std::vector<ValueId> inputs);
  ValueId constant(std::vector<std::int64_t> shape, std::vector<float> values, DType dtype);
  ValueId vector(int size, float deviation, float mean);
  int width_of(ValueId x) const { return static_cast<int>(graph.type(x).width()); }

  DType weights_, activations_;
  Random random_{1};
  std::vector<ValueId> expanded_;
  int states_ = 0;
  // Consecutive layers of one shape share these.
  std::optional<AttentionShape> planned_shape_;
  ValueId plan_ = kNoValue, rotations_ = kNoValue;
};

}  // namespace bolide::test
