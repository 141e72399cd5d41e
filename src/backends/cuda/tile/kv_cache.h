// Where elements lie in the KV cache. A page holds, for each head, the keys and then the values of its tokens, and
// after int8 codes their scales in the same order. Heads that tensor cores take are stored as they are read from shared
// memory, so a plain copy brings them in, free of bank conflicts.
#pragma once

#include <cstdint>

#include "backends/cuda/tile/layout.h"
#include "core/format.h"

namespace bolide::cuda {

inline constexpr int kPageSize = kTile;

enum class Storage : std::uint8_t { floats, fp8, int8 };

BOLIDE_PORTABLE constexpr Code code_in(Storage storage) { return storage == Storage::fp8 ? Code::fp8 : Code::int8; }

// Of one head in one page.
BOLIDE_PORTABLE constexpr int scale_bytes(Storage storage) {
  return storage == Storage::int8 ? 2 * kPageSize * sizeof(float) : 0;
}

// A token's codes are a row. Runs of 16 stay together, and those of 8 neighbouring tokens lie in different banks.
BOLIDE_PORTABLE int in_codes(int head_size, unsigned token, int dimension) {
  const int swizzle = head_size == 128 ? token % 8 : head_size == 64 ? token / 2 % 4 : 0;
  return token * head_size + (dimension ^ swizzle * 16);
}

// The layout below, for a writer that keeps to one head and has no time for branches.
struct EntryStrides {
  // In bytes from the head's first entry. `offset` is a dimension's.
  BOLIDE_PORTABLE std::uint64_t at(unsigned entry, unsigned offset) const {
    const unsigned token = entry % kPageSize;
    return std::uint64_t{entry / kPageSize} * page_bytes +
           (token * token_bytes + (offset ^ (token * swizzle_step & swizzle_mask)));
  }

  unsigned page_bytes;
  unsigned token_bytes;
  unsigned swizzle_step = 0;
  unsigned swizzle_mask = 0;
};

struct KvCache {
  // In floats, or in bytes if there are codes.
  BOLIDE_PORTABLE std::int64_t head_in_page(int page, int head, Storage known) const {
    return (std::int64_t{page} * kv_heads + head) * (2 * kPageSize * head_size + scale_bytes(known));
  }

  // For floats. Heads that tiles divide are tiled.
  BOLIDE_PORTABLE std::int64_t element(int entry, int head, bool is_value, int dimension) const {
    const int token = entry & (kPageSize - 1);
    return head_in_page(entry / kPageSize, head, Storage::floats) +
           ((is_value ? kPageSize * head_size : 0) +
            (head_size % kTile == 0 ? dimension / kTile * kTileElements + in_tile(token, dimension % kTile)
                                    : token * head_size + dimension));
  }

  BOLIDE_PORTABLE std::uint8_t* code(int entry, int head, bool is_value, int dimension) const {
    return static_cast<std::uint8_t*>(data) + head_in_page(entry / kPageSize, head, storage) +
           in_codes(head_size, row_of(entry, is_value), dimension);
  }

  // For int8.
  BOLIDE_PORTABLE float* own_scale(int entry, int head, bool is_value) const {
    std::uint8_t* codes = static_cast<std::uint8_t*>(data) + head_in_page(entry / kPageSize, head, Storage::int8);
    return reinterpret_cast<float*>(codes + 2 * kPageSize * head_size) + row_of(entry, is_value);
  }

  // These three are for floats of this size in heads that tiles divide, and for fp8.
  BOLIDE_PORTABLE char* first_entry(int float_bytes, int head, bool is_value) const {
    return static_cast<char*>(data) +
           (2 * head + is_value) * kPageSize * head_size * (storage == Storage::fp8 ? 1 : float_bytes);
  }
  BOLIDE_PORTABLE EntryStrides entry_strides(unsigned float_bytes) const {
    const unsigned size = head_size, page = kv_heads * 2 * kPageSize * size;
    if (storage != Storage::fp8) return {page * float_bytes, kTile * float_bytes, 8 * float_bytes, 7 * 8 * float_bytes};
    return {page, size, size / 8, size <= 128 ? size - 16 : 0};
  }
  BOLIDE_PORTABLE unsigned dimension_offset(int float_bytes, unsigned dimension) const {
    return storage == Storage::fp8 ? dimension : (dimension / kTile * kTileElements + dimension % kTile) * float_bytes;
  }

  // For fp8.
  BOLIDE_PORTABLE float fixed_scale(bool is_value) const { return is_value ? value_scale : key_scale; }

  BOLIDE_PORTABLE static int row_of(int entry, bool is_value) {
    return (is_value ? kPageSize : 0) + (entry & (kPageSize - 1));
  }

  void* data;
  int kv_heads;
  int head_size;
  Storage storage = Storage::floats;
  float key_scale = 1;
  float value_scale = 1;
};

}  // namespace bolide::cuda
