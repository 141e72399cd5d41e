// Where elements lie in the KV cache.
#pragma once

#include <cstdint>

#include "backends/cuda/tile/layout.h"

namespace bolide::cuda {

inline constexpr int kPageSize = kTile;

// A page holds, for each head, the keys and then the values of its tokens. Heads that tiles divide are tiled.
struct KvCache {
  BOLIDE_PORTABLE std::int64_t head_in_page(int page, int head) const {
    return (std::int64_t{page} * kv_heads + head) * (2 * kPageSize * head_size);
  }

  BOLIDE_PORTABLE std::int64_t element(int entry, int head, bool is_value, int dimension) const {
    const int token = entry & (kPageSize - 1);
    return head_in_page(entry / kPageSize, head) +
           ((is_value ? kPageSize * head_size : 0) +
            (head_size % kTile == 0 ? dimension / kTile * kTileElements + in_tile(token, dimension % kTile)
                                    : token * head_size + dimension));
  }

  void* data;
  int kv_heads;
  int head_size;
};

}  // namespace bolide::cuda
