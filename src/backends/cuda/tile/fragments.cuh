// Moving the operands of warpgroup products between global memory, shared memory and registers.
#pragma once

#include "backends/cuda/tile/warpgroup_mma.cuh"

namespace bolide::cuda {

// Copies 16 bytes that nothing reads again, without passing through registers, or else writes zeros.
BOLIDE_DEVICE void start_copy(void* shared, const void* global, bool exists) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(shared_address(shared)),
               "l"(global), "r"(exists ? 16 : 0), "l"(cache_policy(/*read_once=*/true))
               : "memory");
}
// For those that this thread has started.
BOLIDE_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// The reverse of load_blocks (see warp_mma.cuh).
BOLIDE_DEVICE void store_blocks(void* row, const std::uint32_t (&blocks)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(row)),
               "r"(blocks[0]), "r"(blocks[1]), "r"(blocks[2]), "r"(blocks[3])
               : "memory");
}

// Of two lanes whose numbers differ in kBit, the lower gets both `first`s and the higher both `second`s.
template <int kBit>
BOLIDE_DEVICE void trade(std::uint32_t& first, std::uint32_t& second) {
  const bool is_higher = threadIdx.x & kBit;
  const std::uint32_t a = first, b = second, other = __shfl_xor_sync(kAllLanes, is_higher ? a : b, kBit);
  first = is_higher ? other : a;
  second = is_higher ? b : other;
}

// Of four neighbouring lanes, lane i gets word i of each.
BOLIDE_DEVICE void transpose_words(uint4& words) {
  trade<1>(words.x, words.y);
  trade<1>(words.z, words.w);
  trade<2>(words.x, words.z);
  trade<2>(words.y, words.w);
}

// Describes rows of 64 or 128 bytes that lie back to back, swizzled over their length.
template <int kRowBytes>
BOLIDE_DEVICE TileDescriptor descriptor_of_rows(const void* shared) {
  constexpr std::uint64_t kToNextEightRows = 8 * kRowBytes / 16, kSwizzle = kRowBytes == 128 ? 1 : 2;
  return {(shared_address(shared) & 0x3ffff) / 16 | kToNextEightRows << 32 | kSwizzle << 62};
}

// sums[64, 64] += A[64, 32] B[64, 32]^T in E4M3, with A in registers: a[i] holds four columns of row g + 8 (i % 2),
// from 16 (i / 2) + 4 t on. The sums keep only about 14 bits.
BOLIDE_DEVICE void multiply_float8(float (&sums)[32], const std::uint32_t (&a)[4], TileDescriptor b, bool adds) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %32, 0; wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3 {"  //
               BOLIDE_NAMES_32 "}, {%33, %34, %35, %36}, %37, p, 1, 1;}"
               : BOLIDE_SUMS_32("+f", 0)
               : "r"(int{adds}), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits));
}

}  // namespace bolide::cuda
