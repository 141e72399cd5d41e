// Hopper's asynchronous matrix product: sums[64, N] += A[64, 16] B[N, 16]^T, by the four warps of a warpgroup.
//
// Warp w holds rows 16 w to 16 w + 15. With g = lane / 4 and t = lane % 4, a thread's sums[4 j + i] is row
// g + 8 (i / 2), column 8 j + 2 t + i % 2.
#pragma once

#include "backends/cuda/tile/layout.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {

// Describes 16-bit tiles or patches in shared memory (see layout.h), aligned to 1,024 bytes.
struct TileDescriptor {
  BOLIDE_DEVICE static TileDescriptor of_tiles(const void* shared) { return of(shared, /*swizzle of 128 bytes*/ 1); }
  BOLIDE_DEVICE static TileDescriptor of_patches(const void* shared) { return of(shared, /*swizzle of 64 bytes*/ 2); }
  BOLIDE_DEVICE static TileDescriptor of(const void* shared, std::uint64_t swizzle) {
    constexpr std::uint64_t kToNextTile = kTileElements * 2 / 16, kToNextEightRows = 8 * kTile * 2 / 16;
    return {(shared_address(shared) & 0x3ffff) / 16 | kToNextTile << 16 | kToNextEightRows << 32 | swizzle << 62};
  }
  BOLIDE_DEVICE TileDescriptor operator+(int elements) const { return {bits + elements * 2 / 16}; }

  std::uint64_t bits;
};

BOLIDE_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
BOLIDE_DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kStillRunning>
BOLIDE_DEVICE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillRunning) : "memory");
}

// Lets products see what this thread has stored to shared memory, once a barrier follows.
BOLIDE_DEVICE void publish_to_products() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Keeps the compiler from moving uses of the sums across this point.
template <int kCount>
BOLIDE_DEVICE void pin(float (&sums)[kCount]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// clang-format off
#define BOLIDE_NAMES_4 "%0,%1,%2,%3"
#define BOLIDE_NAMES_8 BOLIDE_NAMES_4 ",%4,%5,%6,%7"
#define BOLIDE_NAMES_16 BOLIDE_NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define BOLIDE_NAMES_32 BOLIDE_NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define BOLIDE_NAMES_64 BOLIDE_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define BOLIDE_NAMES_96 BOLIDE_NAMES_64 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define BOLIDE_NAMES_128 BOLIDE_NAMES_96 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define BOLIDE_SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define BOLIDE_SUMS_8(i) BOLIDE_SUMS_4(i), BOLIDE_SUMS_4((i) + 4)
#define BOLIDE_SUMS_16(i) BOLIDE_SUMS_8(i), BOLIDE_SUMS_8((i) + 8)
#define BOLIDE_SUMS_32(i) BOLIDE_SUMS_16(i), BOLIDE_SUMS_16((i) + 16)
#define BOLIDE_SUMS_64(i) BOLIDE_SUMS_32(i), BOLIDE_SUMS_32((i) + 32)
#define BOLIDE_SUMS_96(i) BOLIDE_SUMS_64(i), BOLIDE_SUMS_32((i) + 64)
#define BOLIDE_SUMS_128(i) BOLIDE_SUMS_64(i), BOLIDE_SUMS_64((i) + 64)

#define BOLIDE_WGMMA_OF(type, n, count, accumulate, operands, ...) \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " accumulate ", 0; wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." \
               type "." type " {" BOLIDE_NAMES_##count "}, " operands ";}" : BOLIDE_SUMS_##count(0) : __VA_ARGS__)
#define BOLIDE_WGMMA(n, count, ...) \
  if constexpr (kCount == (count) && kIsBfloat16<T>) BOLIDE_WGMMA_OF("bf16", n, count, __VA_ARGS__); \
  if constexpr (kCount == (count) && !kIsBfloat16<T>) BOLIDE_WGMMA_OF("f16", n, count, __VA_ARGS__)

// Both operands are in shared memory. N is twice the number of sums.
template <class T, int kCount>
BOLIDE_DEVICE void multiply(float (&sums)[kCount], TileDescriptor a, TileDescriptor b, bool accumulate) {
#define BOLIDE_INPUTS "r"(int{accumulate}), "l"(a.bits), "l"(b.bits)
  BOLIDE_WGMMA(8, 4, "%4", "%5, %6, p, 1, 1, 0, 0", BOLIDE_INPUTS);
  BOLIDE_WGMMA(16, 8, "%8", "%9, %10, p, 1, 1, 0, 0", BOLIDE_INPUTS);
  BOLIDE_WGMMA(32, 16, "%16", "%17, %18, p, 1, 1, 0, 0", BOLIDE_INPUTS);
  BOLIDE_WGMMA(64, 32, "%32", "%33, %34, p, 1, 1, 0, 0", BOLIDE_INPUTS);
  BOLIDE_WGMMA(128, 64, "%64", "%65, %66, p, 1, 1, 0, 0", BOLIDE_INPUTS);
  BOLIDE_WGMMA(192, 96, "%96", "%97, %98, p, 1, 1, 0, 0", BOLIDE_INPUTS);
  BOLIDE_WGMMA(256, 128, "%128", "%129, %130, p, 1, 1, 0, 0", BOLIDE_INPUTS);
#undef BOLIDE_INPUTS
}

// A is in registers, laid out as the sums of 16 columns would be. B's tiles are transposed: [16, N].
// Make A anew for each use: ptxas 13.0 may overwrite registers that stay the same around a loop.
template <class T, int kCount>
BOLIDE_DEVICE void multiply(float (&sums)[kCount], const std::uint32_t (&a)[4], TileDescriptor b, bool accumulate) {
  static_assert(kCount == 32 || kCount == 64);
#define BOLIDE_INPUTS "r"(int{accumulate}), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits)
  BOLIDE_WGMMA(64, 32, "%32", "{%33, %34, %35, %36}, %37, p, 1, 1, 1", BOLIDE_INPUTS);
  BOLIDE_WGMMA(128, 64, "%64", "{%65, %66, %67, %68}, %69, p, 1, 1, 1", BOLIDE_INPUTS);
#undef BOLIDE_INPUTS
}
// clang-format on

}  // namespace bolide::cuda
