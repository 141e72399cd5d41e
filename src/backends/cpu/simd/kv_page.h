// A page of the cache, laid out so that both of attention's products read it as panels.
//
// A page holds each key head in turn: its values, then its keys. The keys are one panel whose columns are the tokens.
// The values are a panel as wide as the head, whose depth is the tokens. Where the head size is no multiple of
// kPanelWidth, a product reads on into the keys, for columns that it then drops.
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
      : bytes(kPageSize * state.bytes_per_token()),
        panel_bytes(kPageSize * state.shape.head_size * size_of(state.dtype)),
        value_stride(state.shape.head_size * unit_bytes(state.dtype)) {}

  // Offsets from the state's first page.
  std::int64_t values(std::int64_t page, int head) const { return page * bytes + head * 2 * panel_bytes; }
  std::int64_t keys(std::int64_t page, int head) const { return values(page, head) + panel_bytes; }

  std::int64_t bytes;
  std::int64_t panel_bytes;  // Of one head's keys, or its values.
  int value_stride;          // Bytes in one step of the values.
};

}  // namespace bolide::cpu::simd
