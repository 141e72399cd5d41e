// Layers that work on each row alone. One that takes a scope finds its `weight` and `bias` there, and gives its result
// the scope's name.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "nn/projection.h"
#include "nn/scope.h"
#include "ops/activation.h"
#include "weights/config.h"

namespace bolide::nn {

Value operator+(const Value& left, const Value& right);
Value operator*(const Value& left, const Value& right);

Value activate(const Value& x, Activation activation);
// The activation that the key names, as transformers spells it.
Activation read_activation(const Config& config, std::string_view key, Activation fallback);

// A [count, width] table's rows.
Value embed(const Scope& scope, const Value& indexes, const WeightPtr& table);

struct LinearOptions {
  bool bias = false;
  bool transposed = false;  // The weight is stored as [in, out], as by GPT-2's Conv1D.
};

Value linear(const Scope& scope, const Value& x, std::int64_t width, LinearOptions options = {});
// A stored layer that holds several side by side, as one linear for each of `parts`, which name the results.
std::vector<Value> split_linear(const Scope& scope, const Value& x, const std::vector<std::string_view>& parts,
                                std::int64_t part_width, LinearOptions options = {});

// down_proj(activation(gate_proj(x)) * up_proj(x))
Value gated_mlp(const Scope& scope, const Value& x, std::int64_t inner_width, Activation activation,
                LinearOptions options = {});

// Over each `group` columns, by default the whole row.
Value rms_norm(const Scope& scope, const Value& x, float epsilon, std::int64_t group = 0);
Value layer_norm(const Scope& scope, const Value& x, float epsilon);

struct TokenTableOptions {
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  bool tied = false;
};

struct TokenTables {
  WeightPtr embedding;
  Projection head;
};

// Tied tables are one weight, stored under either name. As in transformers, two stored tables that differ stay apart.
TokenTables token_tables(const Scope& embedding, const Scope& head, TokenTableOptions options);

// In float32, whatever the activations' type.
Value logits(const Scope& scope, const Value& x, const Projection& head);

}  // namespace bolide::nn
