// Causal attention over a paged cache. Queries, keys and values are [rows, heads * head size].
#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.h"
#include "ops/quantize.h"

namespace bolide {

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int window = 0;  // A token sees this many tokens, itself included. 0: all.

  int group() const { return heads / kv_heads; }
  std::int64_t query_width() const { return std::int64_t{heads} * head_size; }
  std::int64_t kv_width() const { return std::int64_t{kv_heads} * head_size; }
  bool operator==(const AttentionShape&) const = default;
};

// How a cache of 8-bit codes is scaled. fp8 has these fixed scales. With int8, each head's key and value of each token
// has a float32 scale of its own, as Round would give it.
struct CacheCoding {
  Code code = Code::fp8;
  float key_scale = 1;
  float value_scale = 1;
};

// One layer's cache. States of one window share a page table; the layout within a page is the back end's.
struct StateSpec {
  int index = 0;  // States are numbered from 0, without gaps.
  AttentionShape shape;
  DType dtype = DType::f32;

  std::optional<CacheCoding> coding;  // If set, `dtype` is what entries are decoded to.

  std::int64_t bytes_per_token() const {
    if (!coding) return 2 * shape.kv_width() * size_of(dtype);
    return 2 * (shape.kv_width() + (coding->code == Code::int8 ? 4 * shape.kv_heads : 0));
  }
};

// Writes each row's key and value to its cache entry, and passes its query on.
//
// The compiler may fuse more into it. With `key` and `value` left out, `query` holds all three side by side. With the
// gains, each query and key head is RMS-normalized first; with `rotations`, it is then rotated.
struct AppendKv final : Op {
  enum Input { query, key, value, entries, rotations, query_gain, key_gain };

  explicit AppendKv(StateSpec spec) : state(spec) {}
  std::string name() const override { return "append_kv"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;
  bool writes_state() const override { return true; }

  StateSpec state;
  float epsilon = 0;  // Of the norms.
};

// Divides a step's attention into pieces of work, in an opaque value that layers of one shape share.
struct PlanAttention final : Op {
  explicit PlanAttention(AttentionShape attention_shape) : shape(attention_shape) {}
  std::string name() const override { return "plan_attention"; }
  std::vector<Type> infer(const InputTypes&) const override { return {{DType::opaque, {}}}; }

  AttentionShape shape;
};

// softmax(scale * query . keys) . values, over the cache up to and including each row's own entry.
struct Attend final : Op {
  enum Input { query, plan };

  Attend(StateSpec spec, float score_scale) : state(spec), scale(score_scale) {}
  std::string name() const override { return rounding ? "attend+quantize" : "attend"; }
  std::vector<Type> infer(const InputTypes& inputs) const override;

  StateSpec state;
  float scale;
  std::optional<Rounding> rounding;  // The compiler may fuse in a Quantize at a fixed scale, which gives the outputs.
};

// The states that a graph uses, by index.
std::vector<StateSpec> states_of(const Graph& graph);

}  // namespace bolide
