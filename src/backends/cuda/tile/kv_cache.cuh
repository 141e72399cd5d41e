// Reading and writing the entries of a KV cache of codes.
#pragma once

#include "backends/cuda/tile/kv_cache.h"
#include "backends/cuda/tile/rounding.cuh"

namespace bolide::cuda {

// Four neighbouring dimensions of an fp8 cache. The first and the head size are multiples of 4. They are rounded to T
// first, as they would be between two kernels.
template <class T>
BOLIDE_DEVICE void store_fp8_quad(const KvCache& cache, int entry, int head, bool is_value, int dimension, float4 x) {
  __builtin_assume(cache.storage == Storage::fp8);
  *reinterpret_cast<std::uint32_t*>(cache.code(entry, head, is_value, dimension)) =
      round_to_codes(Code::fp8, Quad<T>::of(x).floats(), Divisor(cache.fixed_scale(is_value)));
}

BOLIDE_DEVICE float load_decoded(const KvCache& cache, int entry, int head, bool is_value, int dimension) {
  return codes_as_floats(code_in(cache.storage), *cache.code(entry, head, is_value, dimension)).x *
         (cache.storage == Storage::int8 ? *cache.own_scale(entry, head, is_value) : cache.fixed_scale(is_value));
}

}  // namespace bolide::cuda
