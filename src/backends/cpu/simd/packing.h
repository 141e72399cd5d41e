// How weights lie in memory. No packing depends on the instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/tactic.h"

namespace bolide::cpu::simd {

enum Packing : int {
  row_major = Constant::kRowMajor,
  // Each kPanelWidth rows of the weight are one panel, a coded one if the weight is quantized; the last is filled up
  // with zeros.
  panels,
  // A panel has rows from the weight's first half, then the matching rows from its second.
  gated_panels,
};

Constant packed(const WeightPtr& weight, Packing packing);

// A constant is loaded in pieces, which threads may take in any order.
std::int64_t piece_count(const Constant& constant);
void load_pieces(const Constant& constant, std::int64_t first, std::int64_t end, std::byte* target);

// Of a constant that was loaded to `packed` as `panels`.
void read_row(const Constant& constant, const std::byte* packed, std::int64_t row, float* values);

}  // namespace bolide::cpu::simd
