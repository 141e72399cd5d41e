// From a TwelveBitRun back to a plain panel.
#pragma once

#include "backends/cpu/simd/kernels/vector.h"

namespace bolide::cpu::simd {

// Takes `kVectors` of a run's columns through its quads of steps, in order.
template <class Isa, int kVectors>
class TwelveBitReader {
 public:
  [[gnu::always_inline]] TwelveBitReader(const TwelveBitRun& run, int column)
      : run_(run),
        column_(column),
        patch_(run.patch_count <= TwelveBitRun::kNearPatches ? run.near : run.spilled),
        end_(patch_ + run.patch_count) {
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) {
      const Words base =
          Isa::bytes_to_words(reinterpret_cast<const std::byte*>(run.bases + column + i * V::kLanes)) & 0xff;
      bases_[i] = base << 7 | base << 23;
    }
  }

  // Other columns of `out` may get their patches too.
  [[gnu::always_inline]] void expand(int quad, std::byte* out) {
    constexpr std::uint32_t kBoth = 0x10001, kKept = TwelveBitRun::kKeptBits * kBoth;
    constexpr int kQuadValues = 4 * TwelveBitRun::kStepValues;
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) {
      const int column = column_ + i * V::kLanes;
      const auto& three = run_.quads[quad];
      const Words a = V::bits_of(V::load(three[0] + 2 * column)), b = V::bits_of(V::load(three[1] + 2 * column)),
                  c = V::bits_of(V::load(three[2] + 2 * column));
      const Words steps[] = {
          a & kKept, b & kKept, c & kKept,
          (a >> 11 & 0xf * kBoth) | (b >> 7 & 0xf0 * kBoth) | (c >> 3 & 0x700 * kBoth) | (c << 1 & 0x8000 * kBoth)};
#pragma GCC unroll 4
      for (int step = 0; step < 4; ++step)
        V::store(V::floats_from(steps[step] + bases_[i]), reinterpret_cast<float*>(out) + step * kPanelWidth + column);
    }
    for (; patch_ != end_ && patch_->index < (quad + 1) * kQuadValues; ++patch_) {
      std::memcpy(out + patch_->index % kQuadValues * sizeof(patch_->bits), &patch_->bits, sizeof(patch_->bits));
    }
  }

 private:
  using V = Vector<Isa>;
  using Words = typename V::Words;

  const TwelveBitRun& run_;
  int column_;
  const Patch *patch_, *end_;
  Words bases_[kVectors];
};

template <class Isa>
void expand_twelve_bits(const TwelveBitRun& run, std::byte* panel) {
  TwelveBitReader<Isa, kPanelWidth / Vector<Isa>::kLanes> reader(run, 0);
  for (int quad = 0; quad < TwelveBitRun::kQuads; ++quad) reader.expand(quad, panel + quad * TwelveBitRun::kQuadBytes);
}

}  // namespace bolide::cpu::simd
