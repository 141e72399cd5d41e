// How weights lie in memory. No packing depends on the instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/routines.h"
#include "runtime/tactic.h"

namespace bolide::cpu::simd {

// Each kPanelWidth rows of the weight are one panel, a coded one if the weight is quantized; the last is filled up with
// zeros.
struct Panels {
  bool gated = false;        // A panel has rows from the weight's first half, then the matching rows from its second.
  bool twelve_bits = false;  // For a bfloat16 weight that is not quantized.
};

Constant packed(const WeightPtr& weight, Panels panels);

// A constant is loaded in pieces, which threads may take in any order.
std::int64_t piece_count(const Constant& constant);
void load_pieces(const Constant& constant, std::int64_t first, std::int64_t end, std::byte* target, Spill& spill);

// Of a constant in panels, not gated, that was loaded to `loaded`.
void read_row(const Routines& routines, const Constant& constant, const std::byte* loaded, std::int64_t row,
              float* values);

}  // namespace bolide::cpu::simd
