// A lane's share of a slab of weights, loaded from global memory straight into registers and decoded there.
#pragma once

#include "backends/cuda/tile/decoders.cuh"
#include "backends/cuda/tile/warp_mma.cuh"

namespace bolide::cuda {

// Reads weights past L1. They are not .nc loads, which ptxas would move below the wait for the previous kernel.
template <bool kReadOnce>
struct StreamedWeights {
  // Making a policy anew for each load takes six instructions, so Hopper's is written out.
  BOLIDE_DEVICE static std::uint64_t policy() {
    return kIsHopper && kReadOnce ? 0x12f0000000000000 : cache_policy(kReadOnce);
  }

#define BOLIDE_LOAD_ONCE "ld.global.L1::no_allocate.L2::cache_hint"
  BOLIDE_DEVICE void read(int distance, std::uint32_t& word) const {
    asm volatile(BOLIDE_LOAD_ONCE ".u32 %0, [%1], %2;" : "=r"(word) : "l"(bytes + distance), "l"(policy()) : "memory");
  }
  BOLIDE_DEVICE void read(int distance, std::uint32_t& first, std::uint32_t& second, bool both) const {
    read(distance, first);
    if (both) read(distance + 4, second);
  }
  BOLIDE_DEVICE void read(int distance, std::uint32_t (&words)[4]) const {
    asm volatile(BOLIDE_LOAD_ONCE ".v4.u32 {%0,%1,%2,%3}, [%4], %5;"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(bytes + distance), "l"(policy())
                 : "memory");
  }
#undef BOLIDE_LOAD_ONCE

  const char* bytes;
};

// Where a lane's share of the next slab lies.
template <class Decoder, bool kReadOnce>
struct SlabCursor {
  BOLIDE_DEVICE SlabCursor(const void* weight, const WeightLayout& layout, unsigned slab) {
    const unsigned lane = threadIdx.x % 32;
    const char* first =
        static_cast<const char*>(weight) + std::uint64_t{slab} * static_cast<unsigned>(layout.slab_bytes);
    blocks.bytes = first + in_block_at(lane / 4, lane % 4);
    entry.bytes = first + Decoder::kBlocks * kBlockBytes + layout.entry_at(lane);
  }

  BOLIDE_DEVICE void advance(const WeightLayout& layout, int slabs) {
    const unsigned bytes =
        slabs * (is_decoded(Decoder::kEncoding) ? layout.slab_bytes : Decoder::kBlocks * kBlockBytes);
    blocks.bytes += bytes;
    entry.bytes += bytes;
  }

  StreamedWeights<kReadOnce> blocks, entry;
};

// A lane has a chunk's 8 columns, not the ones that the tensor cores expect. It takes the same columns of x, so the sum
// is unchanged.
template <class T, class Decoder>
struct DecodedChunk {
  BOLIDE_DEVICE void multiply(SumOf<Decoder> (&sums)[4], uint4 x) const {
    multiply_in_warp<OperandOf<T, Decoder>>(sums, pairs[0], {x.x, x.y});
    multiply_in_warp<OperandOf<T, Decoder>>(sums, pairs[1], {x.z, x.w});
  }

  std::uint32_t pairs[2][4];
};

template <class T, class Decoder>
class HeldSlab {
 public:
  template <class Cursor>
  BOLIDE_DEVICE void load(const Cursor& from, const WeightLayout& layout) {
#pragma unroll
    for (int block = 0; block < Decoder::kBlocks; ++block) from.blocks.read(block * kBlockBytes, blocks_[block]);
    Decoder::load_side(side_, layout, from.entry);
  }

  // The i-th chunk of the lane's unit.
  BOLIDE_DEVICE DecodedChunk<T, Decoder> decode(int i, const std::uint8_t* overflow) const {
    DecodedChunk<T, Decoder> chunk;
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      std::uint32_t words[Decoder::kBlocks];
#pragma unroll
      for (int block = 0; block < Decoder::kBlocks; ++block) words[block] = blocks_[block][q];
#pragma unroll
      for (int half = 0; half < 2; ++half)
        chunk.pairs[q / 2][q % 2 * 2 + half] = Decoder::decode(words, side_, half, i);
    }
    Decoder::correct(
        chunk.pairs, side_, /*tile=*/i / 2, [&](int q) { return Decoder::chunk(threadIdx.x % 4, i) * 8 + 2 * q; },
        overflow);
    return chunk;
  }

 private:
  std::uint32_t blocks_[Decoder::kBlocks][4];
  typename Decoder::Side side_ = {};
};

}  // namespace bolide::cuda
