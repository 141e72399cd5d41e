// A KV head's pages as the attention kernels see them, and the warp that streams them for the narrow one.
#pragma once

#include <type_traits>

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/attention_pieces.cuh"

namespace bolide::cuda {

inline constexpr float kLog2E = 1.44269504f;

// One head of one page, as it lies in the cache.
template <class T, int kHeadSize>
struct alignas(1024) PageStage {
  using Element = T;
  static constexpr Storage kStorage = Storage::floats;
  static constexpr int kTiles = kHeadSize / kTile, kRowLength = kTile;

  T keys[kTiles][kTileElements];
  T values[kTiles][kTileElements];
};

template <Storage kCodes, int kHeadSize>
struct alignas(128) CodedStage {
  using Element = std::uint8_t;
  static constexpr Storage kStorage = kCodes;
  static constexpr int kTiles = 1, kRowLength = kHeadSize;

  std::uint8_t codes[2 * kPageSize * kHeadSize];
  float scales[2 * kPageSize];  // Only for int8.
};

template <class Stage>
inline constexpr int kPageBytes =
    2 * Stage::kTiles * kPageSize * Stage::kRowLength * sizeof(typename Stage::Element) + scale_bytes(Stage::kStorage);

template <class Stage>
BOLIDE_DEVICE const typename Stage::Element* page_in(const KvCache& cache, int page, int kv_head) {
  return static_cast<const typename Stage::Element*>(cache.data) + cache.head_in_page(page, kv_head, Stage::kStorage);
}

// Into L2, which sees every write, so the data may still be changing.
BOLIDE_DEVICE void prefetch_bulk(const void* global, int bytes) {
  if constexpr (kIsHopper) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
}

// What multiplies a product of a query and a stored key to give a score in base 2.
template <Storage kStorage>
BOLIDE_DEVICE float score_scale(const AttentionProblem& problem) {
  return problem.scale * kLog2E * (kStorage == Storage::fp8 ? problem.cache.key_scale : 1);
}

// Values past a sequence's end are zeroed up to a multiple of kZeroedTo tokens. Keys and scales there may be anything.
template <class Stage, int kStages, int kZeroedTo>
class PageProducer {
 public:
  BOLIDE_DEVICE PageProducer(const AttentionProblem& problem, Stage* stages, Ring<kStages>& ring, bool has_inputs)
      : problem_(problem),
        stages_(stages),
        ring_(ring),
        pages_(problem.step->pages()),
        policy_(cache_policy(/*read_once=*/true)),
        waited_(has_inputs) {}

  // Positions `begin` up to `end` of the sequence whose table starts at `table`. This step writes from `first_new` on.
  BOLIDE_DEVICE void stream(int table, int kv_head, int begin, int end, int first_new) {
    const int lane = threadIdx.x % 32, end_page = divide_up(end, kPageSize);
    for (int batch = begin / kPageSize; batch < end_page; batch += 32) {
      const int own_page = batch + lane < end_page ? pages_[table + batch + lane] : 0;
      for (int index = batch; index < min(batch + 32, end_page); ++index, cursor_.advance(kStages)) {
        const int page = __shfl_sync(kAllLanes, own_page, index - batch);
        const int tokens = min(kPageSize, end - index * kPageSize);
        if (index * kPageSize + tokens > first_new) wait();
        if (requests_bulk_copies()) request(page_in<Stage>(problem_.cache, page, kv_head), tokens);
        ring_.full[cursor_.stage].end_requests();
      }
    }
  }

  BOLIDE_DEVICE void wait() {
    if (!waited_) wait_for_inputs();
    waited_ = true;
  }

 private:
  using Element = typename Stage::Element;
  static constexpr int kRowBytes = Stage::kRowLength * sizeof(Element), kScaleBytes = scale_bytes(Stage::kStorage);
  static constexpr int kTileLength = kPageSize * Stage::kRowLength, kLength = 2 * Stage::kTiles * kTileLength;

  BOLIDE_DEVICE void request(const Element* source, int tokens) {
    Element* stage = reinterpret_cast<Element*>(stages_ + cursor_.stage);
    Barrier& full = ring_.full[cursor_.stage];
    const auto copy = [&](int first, int bytes) { copy_bulk(stage + first, source + first, bytes, full, policy_); };
    const int zeroed = round_up(tokens, kZeroedTo) - tokens;
    ring_.wait_until_empty(cursor_);
    full.arrive_expecting(Stage::kTiles * (2 * tokens + zeroed) * kRowBytes + kScaleBytes);
    if (tokens == kPageSize) return copy(0, kPageBytes<Stage>);
#pragma unroll
    for (int tile = 0; tile < Stage::kTiles; ++tile) {
      const int values = (Stage::kTiles + tile) * kTileLength;
      copy(tile * kTileLength, tokens * kRowBytes);
      copy(values, tokens * kRowBytes);
      if (zeroed > 0) {
        copy_bulk(stage + values + tokens * Stage::kRowLength, problem_.plan->zeros, zeroed * kRowBytes, full,
                  cache_policy(false));
      }
    }
    if (kScaleBytes > 0) copy(kLength, kScaleBytes);
  }

  const AttentionProblem& problem_;
  Stage* stages_;
  Ring<kStages>& ring_;
  const std::int32_t* pages_;
  std::uint64_t policy_;
  Cursor cursor_;
  bool waited_;
};

// Calls `use.operator()<element type, head size, storage>()`.
template <class Use>
void with_tensor_core_head(const AttentionProblem& problem, Use use) {
  with_16_bit_type(problem.dtype, [&]<class T>(T) {
    const auto with_storage = [&]<int kHeadSize>() {
      switch (problem.cache.storage) {
        case Storage::floats: return use.template operator()<T, kHeadSize, Storage::floats>();
        case Storage::fp8: return use.template operator()<T, kHeadSize, Storage::fp8>();
        case Storage::int8: return use.template operator()<T, kHeadSize, Storage::int8>();
      }
    };
    problem.geometry.head_size == 64 ? with_storage.template operator()<64>() : with_storage.template operator()<128>();
  });
}

}  // namespace bolide::cuda
