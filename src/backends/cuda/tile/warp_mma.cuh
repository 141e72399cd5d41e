// One warp's matrix product, sums[16, 8] += A[16, 16] B[8, 16]^T, on 8 x 8 blocks of 16-bit elements.
//
// With g = lane / 4 and t = lane % 4, a register holds columns 2 t and 2 t + 1 of row g of its block. A's blocks go
// down, then across. sums[i] is row g + 8 (i / 2), column 2 t + i % 2.
#pragma once

#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {

// Lane 8 j + r names row r of block j.
template <bool kTransposed>
BOLIDE_DEVICE void load_blocks(std::uint32_t (&blocks)[4], const void* row) {
#define BOLIDE_LOAD_BLOCKS(form)                                                       \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])    \
               : "r"(shared_address(row))                                              \
               : "memory")
  if constexpr (kTransposed) BOLIDE_LOAD_BLOCKS(".trans");
  if constexpr (!kTransposed) BOLIDE_LOAD_BLOCKS("");
#undef BOLIDE_LOAD_BLOCKS
}

BOLIDE_DEVICE std::uint32_t transpose_block(std::uint32_t block) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(block));
  return block;
}

template <class T>
BOLIDE_DEVICE void multiply_in_warp(float (&sums)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
#define BOLIDE_MMA(type)                                                    \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kIsBfloat16<T>) BOLIDE_MMA("bf16");
  if constexpr (!kIsBfloat16<T>) BOLIDE_MMA("f16");
#undef BOLIDE_MMA
}

}  // namespace bolide::cuda
