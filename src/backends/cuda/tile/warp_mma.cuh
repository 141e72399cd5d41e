// One warp's matrix product, sums[16, 8] += A[16, 16] B[8, 16]^T, on 8 x 8 blocks of 16-bit elements.
//
// With g = lane / 4 and t = lane % 4, a register holds columns 2 t and 2 t + 1 of row g of its block. A's blocks go
// down, then across. sums[i] is row g + 8 (i / 2), column 2 t + i % 2.
#pragma once

#include "backends/cuda/tile/rounding.cuh"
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

// For 8-bit types, each 16-bit element stands for two.
template <class T, class Sum>
BOLIDE_DEVICE void multiply_in_warp(Sum (&sums)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
#define BOLIDE_MMA(U, form, constraint)                                                               \
  if constexpr (std::is_same_v<T, U>)                                                                 \
  asm volatile("mma.sync.aligned.m16n8" form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]), constraint(sums[3])   \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  BOLIDE_MMA(Bfloat16, "k16.row.col.f32.bf16.bf16.f32", "+f");
  BOLIDE_MMA(Float16, "k16.row.col.f32.f16.f16.f32", "+f");
  if constexpr (kHasFloat8) {
    BOLIDE_MMA(Float8, "k32.row.col.f32.e4m3.e4m3.f32", "+f");
  } else if constexpr (std::is_same_v<T, Float8>) {
    const auto of = [](std::uint32_t codes) { return codes_as_float16(Code::fp8, codes); };
    multiply_in_warp<Float16>(sums, {of(a[0]).x, of(a[1]).x, of(a[2]).x, of(a[3]).x}, {of(b[0]).x, of(b[1]).x});
    multiply_in_warp<Float16>(sums, {of(a[0]).y, of(a[1]).y, of(a[2]).y, of(a[3]).y}, {of(b[0]).y, of(b[1]).y});
  }
  BOLIDE_MMA(std::int8_t, "k32.row.col.s32.s8.s8.s32", "+r");
#undef BOLIDE_MMA
}

}  // namespace bolide::cuda
