// A page of the cache, laid out so that both of attention's products read it as panels.
//
// A page holds each key head in turn: its values, then its keys. The keys are one panel whose columns are the tokens.
// The values are a panel as wide as the head, whose depth is the tokens. Where the head size is no multiple of
// kPanelWidth, a product reads on into the keys, for columns that it then drops. With int8 codes, the scales of
// the head's values, then those of its keys, come last.
#pragma once

#include <cstdint>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/simd/routines.h"
#include "ops/attention.h"

namespace bolide::cpu::simd {

static_assert(kPageSize == kPanelWidth);

struct KvPage {
  // A query must fit in one operand row.
  static constexpr int kMaxHeadSize = kOperandRowBytes / sizeof(float);

  static bool suits(const StateSpec& state) {
    return state.shape.head_size % 2 == 0 && state.shape.head_size <= kMaxHeadSize && is_float(state.dtype);
  }

  explicit KvPage(const StateSpec& state)
      : dtype(state.coding ? DType::code : state.dtype),
        has_scales(state.coding && state.coding->code == Code::int8),
        bytes(kPageSize * state.bytes_per_token()),
        head_bytes(bytes / state.shape.kv_heads),
        panel_bytes(kPageSize * state.shape.head_size * size_of(dtype)),
        value_stride(state.shape.head_size * unit_bytes(dtype)) {}

  // Offsets from the state's first page.
  std::int64_t values(std::int64_t page, int head) const { return page * bytes + head * head_bytes; }
  std::int64_t keys(std::int64_t page, int head) const { return values(page, head) + panel_bytes; }
  std::int64_t value_scales(std::int64_t page, int head) const { return keys(page, head) + panel_bytes; }
  std::int64_t key_scales(std::int64_t page, int head) const {
    return value_scales(page, head) + kPageSize * size_of(DType::f32);
  }

  DType dtype;  // Of the panels.
  bool has_scales;
  std::int64_t bytes, head_bytes;
  std::int64_t panel_bytes;  // Of one head's keys, or its values.
  int value_stride;          // Bytes in one step of the values.
};

}  // namespace bolide::cpu::simd
