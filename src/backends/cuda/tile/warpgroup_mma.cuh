// Hopper's asynchronous matrix product: sums[64, N] += A[64, 16] B[N, 16]^T, by the four warps of a warpgroup.
//
// Warp w holds rows 16 w to 16 w + 15. With g = lane / 4 and t = lane % 4, a thread's sums[4 j + i] is row
// g + 8 (i / 2), column 8 j + 2 t + i % 2.
#pragma once

#include "backends/cuda/tile/layout.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {

// Describes 16-bit tiles or patches in shared memory (see layout.h and weight_layout.h), aligned to 1,024 bytes.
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
BOLIDE_DEVICE void pin(std::int32_t (&sums)[kCount]) {
#pragma unroll
  for (std::int32_t& sum : sums) asm volatile("" : "+r"(sum)::"memory");
}
template <int kCount>
BOLIDE_DEVICE void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// clang-format off
#define BOLIDE_NAMES_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define BOLIDE_NAMES_16 BOLIDE_NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define BOLIDE_NAMES_24 BOLIDE_NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define BOLIDE_NAMES_32 BOLIDE_NAMES_24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define BOLIDE_NAMES_40 BOLIDE_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define BOLIDE_NAMES_48 BOLIDE_NAMES_40 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define BOLIDE_NAMES_56 BOLIDE_NAMES_48 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define BOLIDE_NAMES_64 BOLIDE_NAMES_56 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define BOLIDE_NAMES_72 BOLIDE_NAMES_64 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define BOLIDE_NAMES_80 BOLIDE_NAMES_72 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define BOLIDE_NAMES_88 BOLIDE_NAMES_80 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define BOLIDE_NAMES_96 BOLIDE_NAMES_88 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define BOLIDE_NAMES_104 BOLIDE_NAMES_96 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define BOLIDE_NAMES_112 BOLIDE_NAMES_104 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define BOLIDE_NAMES_120 BOLIDE_NAMES_112 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define BOLIDE_NAMES_128 BOLIDE_NAMES_120 ",%120,%121,%122,%123,%124,%125,%126,%127"
#define BOLIDE_SUMS_4(c, i) c(sums[i]), c(sums[(i) + 1]), c(sums[(i) + 2]), c(sums[(i) + 3])
#define BOLIDE_SUMS_8(c, i) BOLIDE_SUMS_4(c, i), BOLIDE_SUMS_4(c, (i) + 4)
#define BOLIDE_SUMS_16(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_8(c, (i) + 8)
#define BOLIDE_SUMS_24(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_16(c, (i) + 8)
#define BOLIDE_SUMS_32(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_24(c, (i) + 8)
#define BOLIDE_SUMS_40(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_32(c, (i) + 8)
#define BOLIDE_SUMS_48(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_40(c, (i) + 8)
#define BOLIDE_SUMS_56(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_48(c, (i) + 8)
#define BOLIDE_SUMS_64(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_56(c, (i) + 8)
#define BOLIDE_SUMS_72(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_64(c, (i) + 8)
#define BOLIDE_SUMS_80(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_72(c, (i) + 8)
#define BOLIDE_SUMS_88(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_80(c, (i) + 8)
#define BOLIDE_SUMS_96(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_88(c, (i) + 8)
#define BOLIDE_SUMS_104(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_96(c, (i) + 8)
#define BOLIDE_SUMS_112(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_104(c, (i) + 8)
#define BOLIDE_SUMS_120(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_112(c, (i) + 8)
#define BOLIDE_SUMS_128(c, i) BOLIDE_SUMS_8(c, i), BOLIDE_SUMS_120(c, (i) + 8)

// The instruction for operands of type U, if that is T and there are `count` sums.
#define BOLIDE_WGMMA(U, form, constraint, options, n, count, accumulate, operands, ...) \
  if constexpr (kCount == (count) && std::is_same_v<T, U>) \
    asm volatile("{.reg .pred p; setp.ne.b32 p, " accumulate ", 0; wgmma.mma_async.sync.aligned.m64n" #n form \
                 " {" BOLIDE_NAMES_##count "}, " operands options ";}" \
                 : BOLIDE_SUMS_##count(constraint, 0) : "r"(int{adds}), __VA_ARGS__)
#define BOLIDE_WGMMA_16_BIT(options, ...) \
  BOLIDE_WGMMA(Bfloat16, "k16.f32.bf16.bf16", "+f", options, __VA_ARGS__); \
  BOLIDE_WGMMA(Float16, "k16.f32.f16.f16", "+f", options, __VA_ARGS__)
#define BOLIDE_WGMMA_FLOATS(constraint, ...) \
  BOLIDE_WGMMA(Bfloat16, "k16.f32.bf16.bf16", constraint, ", 1, 1, 0, 0", __VA_ARGS__); \
  BOLIDE_WGMMA(Float16, "k16.f32.f16.f16", constraint, ", 1, 1, 0, 0", __VA_ARGS__); \
  BOLIDE_WGMMA(Float8, "k32.f32.e4m3.e4m3", constraint, ", 1, 1", __VA_ARGS__)

// Both operands are in shared memory. N is twice the number of sums. For 8-bit types the depth is 32.
// Integer sums may also hold the bits of floats: ptxas serializes products if one kernel's sums have both types.
template <class T, class Sum, int kCount>
BOLIDE_DEVICE void multiply(Sum (&sums)[kCount], TileDescriptor a, TileDescriptor b, bool adds) {
#define BOLIDE_SIZE(...) \
  if constexpr (std::is_same_v<Sum, float>) { \
    BOLIDE_WGMMA_FLOATS("+f", __VA_ARGS__, "l"(a.bits), "l"(b.bits)); \
  } else { \
    BOLIDE_WGMMA_FLOATS("+r", __VA_ARGS__, "l"(a.bits), "l"(b.bits)); \
    BOLIDE_WGMMA(std::int8_t, "k32.s32.s8.s8", "+r", "", __VA_ARGS__, "l"(a.bits), "l"(b.bits)); \
  }
  BOLIDE_SIZE(16, 8, "%8", "%9, %10, p");
  BOLIDE_SIZE(32, 16, "%16", "%17, %18, p");
  BOLIDE_SIZE(48, 24, "%24", "%25, %26, p");
  BOLIDE_SIZE(64, 32, "%32", "%33, %34, p");
  BOLIDE_SIZE(80, 40, "%40", "%41, %42, p");
  BOLIDE_SIZE(96, 48, "%48", "%49, %50, p");
  BOLIDE_SIZE(112, 56, "%56", "%57, %58, p");
  BOLIDE_SIZE(128, 64, "%64", "%65, %66, p");
  BOLIDE_SIZE(144, 72, "%72", "%73, %74, p");
  BOLIDE_SIZE(160, 80, "%80", "%81, %82, p");
  BOLIDE_SIZE(176, 88, "%88", "%89, %90, p");
  BOLIDE_SIZE(192, 96, "%96", "%97, %98, p");
  BOLIDE_SIZE(208, 104, "%104", "%105, %106, p");
  BOLIDE_SIZE(224, 112, "%112", "%113, %114, p");
  BOLIDE_SIZE(240, 120, "%120", "%121, %122, p");
  BOLIDE_SIZE(256, 128, "%128", "%129, %130, p");
#undef BOLIDE_SIZE
}

// A is in registers, laid out as the sums of 16 columns would be. Transposed, B's tiles are [16, N].
// Make A anew for each use: ptxas 13.0 may overwrite registers that stay the same around a loop.
template <class T, bool kTransposed = true, int kCount>
BOLIDE_DEVICE void multiply(float (&sums)[kCount], const std::uint32_t (&a)[4], TileDescriptor b, bool adds) {
#define BOLIDE_SIZE(...) \
  BOLIDE_WGMMA_16_BIT("", __VA_ARGS__, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits), "n"(int{kTransposed}))
  BOLIDE_SIZE(16, 8, "%8", "{%9, %10, %11, %12}, %13, p, 1, 1, %14");
  BOLIDE_SIZE(32, 16, "%16", "{%17, %18, %19, %20}, %21, p, 1, 1, %22");
  BOLIDE_SIZE(48, 24, "%24", "{%25, %26, %27, %28}, %29, p, 1, 1, %30");
  BOLIDE_SIZE(64, 32, "%32", "{%33, %34, %35, %36}, %37, p, 1, 1, %38");
  BOLIDE_SIZE(80, 40, "%40", "{%41, %42, %43, %44}, %45, p, 1, 1, %46");
  BOLIDE_SIZE(96, 48, "%48", "{%49, %50, %51, %52}, %53, p, 1, 1, %54");
  BOLIDE_SIZE(112, 56, "%56", "{%57, %58, %59, %60}, %61, p, 1, 1, %62");
  BOLIDE_SIZE(128, 64, "%64", "{%65, %66, %67, %68}, %69, p, 1, 1, %70");
  BOLIDE_SIZE(144, 72, "%72", "{%73, %74, %75, %76}, %77, p, 1, 1, %78");
  BOLIDE_SIZE(160, 80, "%80", "{%81, %82, %83, %84}, %85, p, 1, 1, %86");
  BOLIDE_SIZE(176, 88, "%88", "{%89, %90, %91, %92}, %93, p, 1, 1, %94");
  BOLIDE_SIZE(192, 96, "%96", "{%97, %98, %99, %100}, %101, p, 1, 1, %102");
  BOLIDE_SIZE(208, 104, "%104", "{%105, %106, %107, %108}, %109, p, 1, 1, %110");
  BOLIDE_SIZE(224, 112, "%112", "{%113, %114, %115, %116}, %117, p, 1, 1, %118");
  BOLIDE_SIZE(240, 120, "%120", "{%121, %122, %123, %124}, %125, p, 1, 1, %126");
  BOLIDE_SIZE(256, 128, "%128", "{%129, %130, %131, %132}, %133, p, 1, 1, %134");
#undef BOLIDE_SIZE
}
// clang-format on

}  // namespace bolide::cuda
