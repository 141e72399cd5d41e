// Causal attention. The cache, its pages and the edges between sequences stay out of sight.
#pragma once

#include <optional>

#include "nn/scope.h"

namespace bolide::nn {

// A value whose rows are heads of `size` columns, side by side.
struct Heads {
  int count() const { return static_cast<int>(value.width() / size); }

  Value value;
  int size;
};

inline Heads heads(const Value& x, int size) { return {x, size}; }

// Of each head, with one gain for all.
Heads rms_norm(const Scope& scope, const Heads& x, float epsilon);

struct AttendOptions {
  int window = 0;              // A token sees this many tokens, itself included. 0: all.
  std::optional<float> scale;  // Of the scores; by default 1 / sqrt(head size).
};

// Gives the layer a cache of its own. Query heads share key and value heads in equal groups.
Value attend(const Scope& scope, const Heads& query, const Heads& key, const Heads& value, AttendOptions options = {});

}  // namespace bolide::nn
