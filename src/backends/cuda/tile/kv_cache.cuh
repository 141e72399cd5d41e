// Reading the entries of a KV cache of codes.
#pragma once

#include "backends/cuda/tile/kv_cache.h"
#include "backends/cuda/tile/rounding.cuh"

namespace bolide::cuda {

BOLIDE_DEVICE float load_decoded(const KvCache& cache, int entry, int head, bool is_value, int dimension) {
  return codes_as_floats(code_in(cache.storage), *cache.code(entry, head, is_value, dimension)).x *
         (cache.storage == Storage::int8 ? *cache.own_scale(entry, head, is_value) : cache.fixed_scale(is_value));
}

}  // namespace bolide::cuda
