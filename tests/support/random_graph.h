// Builds graphs from unfused ops, with every weight, gain and bias random and values of about unit size.
//
// The same calls give the same weights and value ids whatever the type of the activations.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/norm.h"
#include "ops/quantize.h"
#include "support/random.h"

namespace bolide::test {

struct AttentionOptions {
  AttentionShape shape;
  bool bias = false;
  bool rotate = false;
  bool head_norms = false;
  std::optional<CacheCoding> coding;
};

class RandomGraph {
 public:
  static constexpr int kVocabulary = 101;

  RandomGraph(DType weights, DType activations);

  // Rows of a table differ in size and in mean, so that a norm has something to do.
  ValueId table(int width, int rows = kVocabulary);
  ValueId embed(ValueId table);
  // From a table that is never quantized.
  ValueId input(int width) { return embed(plain_table(width, kVocabulary)); }

  ValueId linear(ValueId x, int out, bool bias = false);
  // Over `group` columns at a time; 0 for the whole row.
  ValueId norm(Norm::Kind kind, ValueId x, int group = 0);
  ValueId activate(Activation activation, ValueId x);
  ValueId add(ValueId a, ValueId b);
  ValueId multiply(ValueId a, ValueId b);
  ValueId round(ValueId x, const Rounding& how);
  ValueId permute_columns(ValueId x);
  ValueId gate(ValueId x, int out, Activation activation = Activation::silu, bool bias = false);
  // With its query, key and value products, and a state of its own.
  ValueId attention(ValueId x, const AttentionOptions& options);
  // Without them. Of the options, only the shape and the coding count.
  ValueId attend(ValueId query, ValueId key, ValueId value, const AttentionOptions& options, float scale);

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
  // These apply to what is built after they are set.
  std::vector<Format> formats;                                     // Matrices and tables take them in turn.
  std::optional<Rounding> rounding;                                // Of each product's input.
  std::function<void(std::span<float> values, int row)> edit_row;  // Of each matrix and table that is not quantized.

 private:
  template <class Kind>
  ValueId append(Kind op, std::vector<ValueId> inputs);
  ValueId constant(std::vector<std::int64_t> shape, std::vector<float> values, DType dtype);
  ValueId plain_matrix(int rows, int columns, std::vector<float> values);
  ValueId coded_matrix(int rows, int columns, float deviation);
  ValueId plain_table(int width, int rows);
  void plan_for(const AttentionShape& shape);
  ValueId product_input(ValueId x);
  std::string next_name() const { return "weight_" + std::to_string(graph.value_count()); }
  ValueId vector(int size, float deviation, float mean);
  int width_of(ValueId x) const { return static_cast<int>(graph.type(x).width()); }

  DType weights_, activations_;
  Random random_{1};
  std::vector<ValueId> expanded_;
  int states_ = 0;
  std::size_t coded_matrices_ = 0;
  // Consecutive products of one input share its rounding.
  ValueId unrounded_ = kNoValue, rounded_ = kNoValue;
  // Consecutive layers of one shape share these.
  std::optional<AttentionShape> planned_shape_;
  ValueId plan_ = kNoValue, rotations_ = kNoValue;
};

}  // namespace bolide::test
