// Moving floats to and from the element types, and summing over lanes.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "core/dtype.h"

#define BOLIDE_DEVICE __device__ __forceinline__
// For a long lambda, which would otherwise become a call.
#define BOLIDE_INLINE __attribute__((always_inline))

namespace bolide::cuda {

// Kernels are compiled for Hopper and, in the instructions of Ampere, for every other GPU. Host code asks its Queue.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
inline constexpr bool kIsHopper = true;
#else
inline constexpr bool kIsHopper = false;
#endif
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 890
inline constexpr bool kHasFloat8 = true;
#else
inline constexpr bool kHasFloat8 = false;
#endif

using Bfloat16 = __nv_bfloat16;
using Float16 = __half;
struct Float8;  // E4M3, which only tensor cores take as it is.

template <class T>
inline constexpr bool kIsBfloat16 = false;
template <>
inline constexpr bool kIsBfloat16<Bfloat16> = true;

inline constexpr unsigned kAllLanes = 0xffffffff;

// These call `use` with a value of the type.
template <class Use>
void with_16_bit_type(DType dtype, Use use) {
  dtype == DType::bf16 ? use(Bfloat16{}) : use(Float16{});
}
template <class Use>
void with_float_type(DType dtype, Use use) {
  dtype == DType::f32 ? use(float{}) : with_16_bit_type(dtype, use);
}

template <class T>
BOLIDE_DEVICE std::uint32_t pack_pair(float low, float high) {
  std::uint32_t bits;
  if constexpr (kIsBfloat16<T>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  }
  return bits;
}

// Four neighbouring elements, moved by one instruction.
template <class T>
struct alignas(4 * sizeof(T)) Quad {
  BOLIDE_DEVICE static Quad of(float4 x) {
    Quad quad;
    if constexpr (sizeof(T) == 4) {
      *reinterpret_cast<float4*>(&quad) = x;
    } else {
      quad.words[0] = pack_pair<T>(x.x, x.y);
      quad.words[1] = pack_pair<T>(x.z, x.w);
    }
    return quad;
  }

  BOLIDE_DEVICE float at(int i) const {
    if constexpr (sizeof(T) == 4) {
      return __uint_as_float(words[i]);
    } else if constexpr (kIsBfloat16<T>) {
      return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    } else {
      return __half2float(__ushort_as_half(words[i / 2] >> (i % 2 * 16)));
    }
  }
  BOLIDE_DEVICE float4 floats() const { return {at(0), at(1), at(2), at(3)}; }

  std::uint32_t words[sizeof(T)];
};

template <class T>
BOLIDE_DEVICE Quad<T> load_quad(const void* base, std::int64_t element) {
  return *reinterpret_cast<const Quad<T>*>(static_cast<const T*>(base) + element);
}

template <class T>
BOLIDE_DEVICE void store_quad(void* base, std::int64_t element, float4 x) {
  *reinterpret_cast<Quad<T>*>(static_cast<T*>(base) + element) = Quad<T>::of(x);
}

// Data that is read once should not push data that is read again out of L2.
BOLIDE_DEVICE std::uint64_t cache_policy(bool read_once) {
  std::uint64_t once, normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(once));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
  return read_once ? once : normal;
}

BOLIDE_DEVICE void prefetch(const void* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

BOLIDE_DEVICE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
BOLIDE_DEVICE float4 operator-(float4 a, float4 b) { return {a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w}; }
BOLIDE_DEVICE float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
BOLIDE_DEVICE float4 operator*(float4 a, float b) { return {a.x * b, a.y * b, a.z * b, a.w * b}; }
BOLIDE_DEVICE float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// Over the lanes whose numbers differ in the bits from kLowest up to, but not including, kEnd.
template <int kLowest = 1, int kEnd = 32>
BOLIDE_DEVICE float sum_lanes(float x) {
#pragma unroll
  for (int bit = kLowest; bit < kEnd; bit *= 2) x += __shfl_xor_sync(kAllLanes, x, bit);
  return x;
}

template <int kLowest = 1, int kEnd = 32>
BOLIDE_DEVICE float max_lanes(float x) {
#pragma unroll
  for (int bit = kLowest; bit < kEnd; bit *= 2) x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, bit));
  return x;
}

BOLIDE_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace bolide::cuda
