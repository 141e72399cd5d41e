#include "backends/cpu/simd/twelve_bit_panel.h"

#include <algorithm>
#include <cstring>

namespace bolide::cpu::simd {
namespace {

using Eight [[gnu::vector_size(16)]] = std::uint16_t;
using SignedEight [[gnu::vector_size(16)]] = std::int16_t;
constexpr int kStepValues = TwelveBitRun::kStepValues, kExponentAt = 7;

Eight load_eight(const std::uint16_t* values) {
  Eight eight;
  std::memcpy(&eight, values, sizeof(eight));
  return eight;
}

// Of four columns: twice each, and in the exponent's place.
Eight bases_of(const std::uint16_t* columns, int steps) {
  constexpr std::int16_t kBelowPeak = (kTwelveBitWindow - 1) << kExponentAt;
  SignedEight peaks = kBelowPeak + SignedEight{};
  for (int step = 0; step < steps; ++step) {
    const auto exponents = __builtin_bit_cast(SignedEight, load_eight(columns + step * kStepValues) & 0x7f80);
    peaks = exponents > peaks ? exponents : peaks;
  }
  const SignedEight others = __builtin_shufflevector(peaks, peaks, 1, 0, 3, 2, 5, 4, 7, 6);
  return __builtin_bit_cast(Eight, (others > peaks ? others : peaks) - kBelowPeak);
}

}  // namespace

void pack_twelve_bits(const std::uint16_t* plain, int steps, TwelveBitRun& run, Spill& spill) {
  constexpr std::uint16_t kSign = 0x8000, kFree = 0x7800;
  Patch patches[TwelveBitRun::kSteps * kStepValues];
  int count = 0;
  for (int first = 0; first < kStepValues; first += 8) {
    const Eight bases = bases_of(plain + first, steps);
    Eight outside{};
    for (int step = 0; step < steps; step += 4) {
      Eight kept[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const Eight values = load_eight(plain + (step + i) * kStepValues + first), size = (values & 0x7fff) - bases;
        outside |= size;
        kept[i] = (values & kSign) | (size & 0x7ff);
      }
      const Eight parts[] = {kept[3] << 11, kept[3] << 7, kept[3] << 3 | (kept[3] & kSign) >> 1};
#pragma GCC unroll 3
      for (int i = 0; i < 3; ++i) {
        const Eight both = kept[i] | (parts[i] & kFree);
        std::memcpy(&run.quads[step / 4][i][first], &both, sizeof(both));
      }
    }
    for (int lane = 0; lane < 8; ++lane) {
      run.bases[(first + lane) / 2] = bases[lane] >> kExponentAt;
      for (int index = first + lane; outside[lane] & kSign && index < steps * kStepValues; index += kStepValues) {
        if ((plain[index] & 0x7fff) < bases[lane]) patches[count++] = {static_cast<std::uint16_t>(index), plain[index]};
      }
    }
  }
  std::ranges::sort(patches, patches + count, {}, &Patch::index);
  run.patch_count = count;
  if (count <= TwelveBitRun::kNearPatches) {
    std::copy_n(patches, count, run.near);
  } else {
    run.spilled = spill.keep(std::span(patches, count));
  }
}

}  // namespace bolide::cpu::simd
