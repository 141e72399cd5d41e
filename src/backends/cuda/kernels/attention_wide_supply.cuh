// The shared memory of wide attention, and the warps that fill it. Keys and values come in turn through one ring of
// stages, two pages at a time. A second page that lies wholly past a piece's end is left out.
//
//   cache    keys in a stage                     values in a stage
//   floats   copied: [tile][page]                copied: [page][tile]
//   int8     widened to the same                 widened to the same
//   fp8      copied: a row of codes for a token  transposed: a row of codes for a dimension
//
// Codes that are widened or transposed come through a ring of their own first.
#pragma once

#include "backends/cuda/kernels/attention_pages.cuh"
#include "backends/cuda/tile/fragments.cuh"
#include "backends/cuda/tile/rounding.cuh"
#include "backends/cuda/tile/warp_mma.cuh"

namespace bolide::cuda {

inline constexpr int kWideGroups = AttentionGeometry::kWideQueries / kTile;
inline constexpr int kWideKeys = AttentionGeometry::kWideKeys;
inline constexpr int kConvertingWarps = 3;

struct WidePiece : QueryTile {
  BOLIDE_DEVICE bool exists() const { return queries > 0; }
  // Counted from the tile's first. A query past the last one counts as that.
  BOLIDE_DEVICE int head_of(int query) const { return first_head + min(query, queries - 1); }
  BOLIDE_DEVICE int row_of(int query) const { return __umulhi(2 * head_of(query), group_inverse); }
  BOLIDE_DEVICE int position_of(int query) const { return position + row_of(query); }

  int kv_head;
  unsigned group_inverse;  // 2^31 over the heads in a group, rounded up.
};

template <class T, int kHeadSize, Storage kStorage>
struct WideShared {
  static constexpr bool kIsFp8 = kStorage == Storage::fp8, kIsCoded = kStorage != Storage::floats;
  static constexpr int kStageBytes = kWideKeys * kHeadSize * (kIsFp8 ? 1 : sizeof(T));
  // With codes the number is even, so that each stage is always filled by the same warps.
  static constexpr int kStages = (kIsCoded ? 128 : 160) * 1024 / kStageBytes;
  static constexpr int kCodedStages = kIsFp8 ? 3 : 2, kPieces = 4;

  struct alignas(128) Codes {
    std::uint8_t codes[kIsCoded ? kWideKeys * kHeadSize : 1];
    float scales[kWideKeys];  // Only for int8.
  };

  BOLIDE_DEVICE void initialize() {
    constexpr int kConsumingWarps = 4 * kWideGroups;
    ring.initialize(kConsumingWarps, kIsCoded ? kConvertingWarps : 1);
    coded_ring.initialize(kConvertingWarps);
    mailbox.ring.initialize(kConsumingWarps + (kIsCoded ? kConvertingWarps : 0));
  }

  alignas(1024) std::uint8_t stages[kStages][kStageBytes];
  T queries[kWideGroups][kHeadSize / kTile][kTileElements];
  Codes coded_stages[kCodedStages];
  Ring<kStages> ring;
  Ring<kCodedStages> coded_ring;
  Mailbox<WidePiece, kPieces> mailbox;
};

// Where a row of a tile lies in the step, and where its partial results start.
BOLIDE_DEVICE Merge locate_row(const AttentionProblem& problem, const QueryTile& tile, int row) {
  return tile.part < 0 ? Merge{tile.first_row + row} : problem.plan->merges(problem.room)[tile.first_row + row];
}

// One warp draws the pieces and asks for their pages.
template <class T, int kHeadSize, Storage kStorage>
class WideProducer {
 public:
  using Shared = WideShared<T, kHeadSize, kStorage>;

  BOLIDE_DEVICE WideProducer(const AttentionProblem& problem, Shared& shared) : problem_(problem), shared_(shared) {}

  BOLIDE_DEVICE void run(const Dealer& dealer) {
    const AttentionGeometry& geometry = problem_.geometry;
    for (int index = dealer.first(); index < dealer.pieces; index = dealer.draw()) {
      const WidePiece piece{problem_.plan->tiles(problem_.room)[index / geometry.kv_heads], index % geometry.kv_heads,
                            divide_up(1u << 31, geometry.group)};
      shared_.mailbox.post(mail_, piece);
      if (piece.part < 0) prefetch_queries(piece);
      stream(piece);
    }
    shared_.mailbox.post(mail_, {});
  }

 private:
  using Page = std::conditional_t<Shared::kIsCoded, CodedStage<kStorage, kHeadSize>, PageStage<T, kHeadSize>>;
  static constexpr int kRowBytes = Page::kRowLength * sizeof(typename Page::Element),
                       kTileBytes = kPageSize * kRowBytes;
  static constexpr int kScaleBytes = scale_bytes(kStorage) / 2;

  BOLIDE_DEVICE void prefetch_queries(const WidePiece& piece) const {
    const AttentionGeometry& geometry = problem_.geometry;
#pragma unroll 1
    for (int row = threadIdx.x % 32; row <= piece.row_of(piece.queries); row += 32) {
      const std::int64_t head =
          (std::int64_t{piece.first_row + row} * geometry.kv_heads + piece.kv_head) * geometry.group;
      prefetch_bulk(static_cast<const T*>(problem_.query) + head * kHeadSize, geometry.group * kHeadSize * sizeof(T));
    }
  }

  // Lanes 2 i and 2 i + 1 each look up a page of a batch's step i, and copy it. A first page that lies before the
  // window may be gone, so the second stands in for it.
  BOLIDE_DEVICE void stream(const WidePiece& piece) {
    const int lane = threadIdx.x % 32;
    const std::int32_t* table = problem_.step->pages() + piece.first_page;
#pragma unroll 1
    for (int batch = piece.begin / kWideKeys * kWideKeys; batch < piece.end; batch += 32 * kPageSize) {
      const int index = max(batch / kPageSize + lane, piece.begin / kPageSize);
      const int tokens = min(kPageSize, piece.end - index * kPageSize);
      const auto* page = reinterpret_cast<const std::uint8_t*>(
          page_in<Page>(problem_.cache, tokens > 0 ? table[index] : 0, piece.kv_head));
      if (!has_waited_) wait_for_inputs();
      has_waited_ = true;
#pragma unroll 1
      for (int step = 0; step < 16 && batch + step * kWideKeys < piece.end; ++step) {
        const int own_tokens = lane / 2 == step ? tokens : 0;
        request<false>(page, own_tokens);
        request<true>(page, own_tokens);
      }
    }
  }

  template <bool kValues>
  BOLIDE_DEVICE void request(const std::uint8_t* page, int tokens) {
    if constexpr (kStorage == Storage::int8 || (Shared::kIsFp8 && kValues)) {
      shared_.coded_ring.wait_until_empty(coded_);
      copy<kValues, 1>(shared_.coded_stages[coded_.stage].codes, shared_.coded_ring.full[coded_.stage], page, tokens);
      coded_.advance(Shared::kCodedStages);
    } else {
      shared_.ring.wait_until_empty(cursor_);
      copy<kValues, Shared::kIsCoded ? kConvertingWarps : 1>(shared_.stages[cursor_.stage],
                                                             shared_.ring.full[cursor_.stage], page, tokens);
    }
    cursor_.advance(Shared::kStages);
  }

  // Values past the end are zeroed. Keys and scales there may be anything.
  template <bool kValues, int kArrivals>
  BOLIDE_DEVICE void copy(std::uint8_t* stage, Barrier& full, const std::uint8_t* page, int tokens) const {
    const int lane = threadIdx.x % 32, half = lane % 2, filled = tokens * kRowBytes;
    const int bytes =
        __reduce_add_sync(kAllLanes, tokens > 0 ? Page::kTiles * (kValues ? kTileBytes : filled) + kScaleBytes : 0);
    if (lane < kArrivals) full.arrive_expecting(lane == 0 ? bytes : 0);
    __syncwarp();
    if (tokens <= 0) return;
    const std::uint64_t policy = cache_policy(false);
#pragma unroll
    for (int tile = 0; tile < Page::kTiles; ++tile) {
      std::uint8_t* target = stage + (kValues ? half * Page::kTiles + tile : tile * 2 + half) * kTileBytes;
      copy_bulk(target, page + (kValues * Page::kTiles + tile) * kTileBytes, filled, full, policy);
      if (kValues && tokens < kPageSize)
        copy_bulk(target + filled, problem_.plan->zeros, kTileBytes - filled, full, policy);
    }
    if (kScaleBytes > 0) {
      copy_bulk(stage + 2 * kTileBytes + half * kScaleBytes, page + 2 * kTileBytes + kValues * kScaleBytes, kScaleBytes,
                full, policy);
    }
  }

  const AttentionProblem& problem_;
  Shared& shared_;
  Cursor cursor_, coded_, mail_;
  bool has_waited_ = false;
};

// kConvertingWarps warps turn codes into what the tensor cores take.
template <class T, int kHeadSize, Storage kStorage>
class WideConverter {
 public:
  using Shared = WideShared<T, kHeadSize, kStorage>;

  BOLIDE_DEVICE WideConverter(Shared& shared, int warp) : shared_(shared), warp_(warp) {}

  BOLIDE_DEVICE void run() {
    for (Cursor mail;;) {
      const WidePiece& piece = shared_.mailbox.receive(mail);
      if (!piece.exists()) return;
      const int begin = piece.begin, end = piece.end;
      shared_.mailbox.release(mail);
#pragma unroll 1
      for (int first = begin / kWideKeys * kWideKeys; first < end; first += kWideKeys) {
#pragma unroll 1
        for (int is_values = 0; is_values < 2; ++is_values, cursor_.advance(Shared::kStages)) {
          if (is_values || !Shared::kIsFp8) convert(is_values, begin - first, end - first);
        }
      }
    }
  }

 private:
  using Codes = typename Shared::Codes;

  // Tokens `begin` up to `end` of the stage count.
  BOLIDE_DEVICE void convert(bool is_values, int begin, int end) {
    shared_.coded_ring.wait_until_full(coded_);
    shared_.ring.wait_until_empty(cursor_);
    const Codes& from = shared_.coded_stages[coded_.stage];
    std::uint8_t* to = shared_.stages[cursor_.stage];
#pragma unroll 1
    for (int page = 0; page < (end > kPageSize ? 2 : 1); ++page) {
      if constexpr (Shared::kIsFp8) {
        transpose(from, to, page);
      } else {
        widen(from, reinterpret_cast<T*>(to), page, is_values, begin, end);
      }
    }
    publish_to_products();
    release_stage(shared_.coded_ring, coded_);
    shared_.ring.full[cursor_.stage].arrive_as_warp();
  }

  // Of each 16 tokens, column 4 t + i gets token 2 t + i % 2 + 8 (i / 2), which is how a thread holds their weights. Of
  // each 16 dimensions, the even ones come first.
  BOLIDE_DEVICE void transpose(const Codes& from, std::uint8_t* to, int page) const {
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    for (int dimension = warp_ * 16; dimension < kHeadSize; dimension += kConvertingWarps * 16) {
      std::uint32_t blocks[2][4];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        load_blocks<true>(blocks[i],
                          from.codes + (2 * page + i) * 32 * kHeadSize + in_codes(kHeadSize, lane, dimension));
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const auto& [a, b, c, d] = blocks[i];
        store_blocks(to + dimension * kWideKeys + in_codes(kWideKeys, lane % 16, (2 * page + i) * 32 + (lane & 16)),
                     {__byte_perm(a, b, 0x6420), __byte_perm(a, b, 0x7531), __byte_perm(c, d, 0x6420),
                      __byte_perm(c, d, 0x7531)});
      }
    }
  }

  // A warp takes 8 tokens at a time, and a lane 16 codes for each tile. Tokens that do not count become zeros.
  BOLIDE_DEVICE void widen(const Codes& from, T* to, int page, bool is_values, int begin, int end) const {
    constexpr int kTiles = kHeadSize / kTile;
    const int own_row = threadIdx.x % 8, column = threadIdx.x % 32 / 8 * 16;
#pragma unroll 1
    for (int first = (warp_ + page) % kConvertingWarps * 8; first < kPageSize; first += kConvertingWarps * 8) {
      const int token = page * kPageSize + first + own_row;
      const float scale = token >= begin && token < end ? from.scales[token] : 0;
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        const uint4 run =
            *reinterpret_cast<const uint4*>(from.codes + in_codes(kHeadSize, token, tile * kTile + column));
        T* target = to + (is_values ? page * kTiles + tile : tile * 2 + page) * kTileElements + first * kTile;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const Quad<T> low = Quad<T>::of(codes_as_floats(Code::int8, i ? run.z : run.x) * scale),
                        high = Quad<T>::of(codes_as_floats(Code::int8, i ? run.w : run.y) * scale);
          *reinterpret_cast<uint4*>(target + in_tile(own_row, column + i * 8)) = {low.words[0], low.words[1],
                                                                                  high.words[0], high.words[1]};
        }
      }
    }
  }

  Shared& shared_;
  int warp_;
  Cursor cursor_, coded_;
};

}  // namespace bolide::cuda
