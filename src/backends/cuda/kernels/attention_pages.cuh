// The producer's side of both attention kernels: one warp streams a KV head's pages into a ring.
#pragma once

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/tile/pipeline.cuh"

namespace bolide::cuda {

inline constexpr float kLog2E = 1.44269504f;

template <class T, int kHeadSize>
struct alignas(1024) PageStage {
  static constexpr int kTiles = kHeadSize / kTile;

  T keys[kTiles][kTileElements];
  T values[kTiles][kTileElements];
};

// Values past a sequence's end are zeroed up to a multiple of kZeroedTo tokens. Keys there are left as they were.
template <class T, int kHeadSize, int kStages, int kZeroedTo>
class PageProducer {
 public:
  using Stage = PageStage<T, kHeadSize>;

  BOLIDE_DEVICE PageProducer(const AttentionProblem& problem, Stage* stages, Ring<kStages>& ring, bool read_once)
      : problem_(problem),
        stages_(stages),
        ring_(ring),
        pages_(problem.step->pages()),
        policy_(cache_policy(read_once)) {}

  // Positions `begin` up to `end` of the sequence whose table starts at `table`. This step writes from `first_new` on.
  BOLIDE_DEVICE void stream(int table, int kv_head, int begin, int end, int first_new) {
    const int lane = threadIdx.x % 32, end_page = divide_up(end, kPageSize);
    for (int batch = begin / kPageSize; batch < end_page; batch += 32) {
      const int own_page = batch + lane < end_page ? pages_[table + batch + lane] : 0;
      for (int index = batch; index < min(batch + 32, end_page); ++index, cursor_.advance(kStages)) {
        const int page = __shfl_sync(kAllLanes, own_page, index - batch);
        const int tokens = min(kPageSize, end - index * kPageSize);
        if (!waited_ && index * kPageSize + tokens > first_new) wait();
        if (lane == 0)
          request(static_cast<const T*>(problem_.cache.data) + problem_.cache.head_in_page(page, kv_head), tokens);
      }
    }
  }

  BOLIDE_DEVICE void wait() {
    wait_for_inputs();
    waited_ = true;
  }

 private:
  static constexpr int kRowBytes = kTile * sizeof(T);

  BOLIDE_DEVICE void request(const T* source, int tokens) {
    Stage& stage = stages_[cursor_.stage];
    Barrier& full = ring_.full[cursor_.stage];
    const int zeroed = round_up(tokens, kZeroedTo) - tokens;
    ring_.wait_until_empty(cursor_);
    full.arrive_expecting(Stage::kTiles * (2 * tokens + zeroed) * kRowBytes);
    if (tokens == kPageSize) return copy_bulk(&stage, source, sizeof(Stage), full, policy_);
#pragma unroll
    for (int tile = 0; tile < Stage::kTiles; ++tile) {
      copy_bulk(stage.keys[tile], source + tile * kTileElements, tokens * kRowBytes, full, policy_);
      copy_bulk(stage.values[tile], source + (Stage::kTiles + tile) * kTileElements, tokens * kRowBytes, full, policy_);
      if (zeroed > 0) {
        copy_bulk(stage.values[tile] + tokens * kTile, problem_.plan->zeros, zeroed * kRowBytes, full,
                  cache_policy(false));
      }
    }
  }

  const AttentionProblem& problem_;
  Stage* stages_;
  Ring<kStages>& ring_;
  const std::int32_t* pages_;
  std::uint64_t policy_;
  Cursor cursor_;
  bool waited_ = false;
};

// Calls `use` with values of the element type and of a type whose kValue is the head size.
template <int kSize>
struct HeadSizeTag {
  static constexpr int kValue = kSize;
};
template <class Use>
void with_tensor_core_head(const AttentionProblem& problem, Use use) {
  with_16_bit_type(problem.dtype, [&](auto type) {
    problem.geometry.head_size == 64 ? use(type, HeadSizeTag<64>{}) : use(type, HeadSizeTag<128>{});
  });
}

}  // namespace bolide::cuda
