// A bfloat16 panel in 12 bits a weight (see core/twelve_bits.h), as runs that expand to the plain panel's very bits.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "backends/cpu/simd/panel.h"
#include "core/twelve_bits.h"

namespace bolide::cpu::simd {

// A weight outside its window. A run's are in order.
struct Patch {
  std::uint16_t index;  // Among the expanded run's values.
  std::uint16_t bits;
};

struct TwelveBitRun {
  static constexpr int kSteps = kTwelveBitRun / 2, kStepValues = 2 * kPanelWidth, kNearPatches = 6;
  static constexpr int kQuads = kSteps / 4, kQuadBytes = 4 * step_bytes(DType::bf16);  // Expanded.
  // Of a weight: its sign, its exponent less the column's base, and its mantissa, all where bfloat16 has them.
  static constexpr std::uint16_t kKeptBits = 0x87ff;

  // Four steps lie in three. The 4 bits that those leave free hold the fourth's kept bits, the lowest first.
  std::uint16_t quads[kQuads][3][kStepValues];
  std::uint8_t bases[kPanelWidth];
  std::uint32_t patch_count;
  union {
    Patch near[kNearPatches];
    const Patch* spilled;  // If there are more.
  };
};

static_assert(sizeof(TwelveBitRun) % 64 == 0);

// Keeps the patches for which their runs have no room, as their number is not known when memory is planned. Several
// threads may use it at once.
class Spill {
 public:
  const Patch* keep(std::span<const Patch> patches) {
    const std::scoped_lock lock(mutex_);
    return lists_.emplace_back(patches.begin(), patches.end()).data();
  }

 private:
  std::mutex mutex_;
  std::deque<std::vector<Patch>> lists_;
};

// `plain` is a whole run of a plain panel, of which only the first `steps` matter.
void pack_twelve_bits(const std::uint16_t* plain, int steps, TwelveBitRun& run, Spill& spill);

}  // namespace bolide::cpu::simd
