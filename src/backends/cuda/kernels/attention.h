// Attention over the paged cache (see tile/kv_cache.h). Once a step, a plan divides the work between two kernels: the
// narrow one takes segments of single rows' contexts, and the wide one tiles of many queries. Both are persistent and
// draw their work from the plan, longest first, so a recorded launch serves any lengths.
//
// A context that is cut into parts leaves a partial result for each, in consecutive slots. The narrow kernel merges
// those that are all its own. A third kernel merges the others.
#pragma once

#include "backends/cuda/queue.h"
#include "backends/cuda/tile/kv_cache.h"
#include "core/dtype.h"
#include "ops/step.h"

namespace bolide::cuda {

struct AttentionGeometry {
  // A narrow block takes up to this many query heads of one KV head.
  static constexpr int kNarrowHeads = 8;
  // A wide block takes this many queries of one KV head: several rows, each with all the heads of the group...
  static constexpr int kWideQueries = 192;
  // ...and this many keys at a time, from a multiple of it on.
  static constexpr int kWideKeys = 2 * kPageSize;

  BOLIDE_PORTABLE int heads() const { return kv_heads * group; }
  BOLIDE_PORTABLE int narrow_blocks_per_kv_head() const { return divide_up(group, kNarrowHeads); }
  BOLIDE_PORTABLE int narrow_blocks_per_segment() const { return kv_heads * narrow_blocks_per_kv_head(); }
  BOLIDE_PORTABLE int first_visible(int position) const {
    return window > 0 && position >= window ? position + 1 - window : 0;
  }

  int kv_heads;
  int group;
  int head_size;
  int window;
};

// Which kernels a step launches, and so what its plan may give them.
struct AttentionMode {
  // When deterministic, contexts are summed in runs that start at multiples of this, and the runs are merged in order.
  static constexpr int kFixedRun = 1024;

  bool wide = false;
  bool narrow = false;
  bool merge = false;
  bool shares_prefixes = false;  // The wide kernel reads them, for all the rows that share them.
  bool deterministic = false;    // The wide kernel takes single rows too.
};

// Positions `begin` up to `end` of a single row's context.
struct alignas(16) Segment {
  std::int32_t row;
  std::int32_t position;
  std::int32_t first_page;  // Of the sequence's table.
  std::int32_t begin;
  std::int32_t end;
  std::int32_t slot;  // -1 for a whole context.
  // What the last of the row's segments to finish merges. No parts if that is left to the merging kernel.
  std::int32_t first_slot;
  std::int32_t parts;
};

// Queries of consecutive rows, with positions `begin` up to `end` of their context.
struct alignas(16) QueryTile {
  std::int32_t first_row;  // For a part, its place among the plan's merges.
  std::int32_t position;   // Of the first row. Each further row sees one position more.
  std::int32_t first_page;
  std::int32_t begin;
  std::int32_t end;
  std::int32_t part;        // -1 for a whole context.
  std::int32_t first_head;  // Of the group. The first row's earlier heads belong to another tile.
  std::int32_t queries;
};

// A row that the merging kernel finishes.
struct alignas(16) Merge {
  std::int32_t row;
  std::int32_t first_slot;
  std::int32_t parts;
};

// How much a plan has room for.
struct PlanCapacity {
  // Single rows' contexts are cut so that there are about this many pieces of narrow work, if they are long enough.
  static constexpr int kNarrowPieces = 1024;
  // A cut context has parts of at least half the usual length.
  static constexpr int kMostNarrowParts = 2 * kNarrowPieces;
  static constexpr int kMostWideBlocks = 144;

  PlanCapacity() = default;
  // A row with a shared prefix has a slot for that and one for the rest, and more where either is cut. Chunks
  // are cut as far as the slots go.
  PlanCapacity(int most_spans, int most_rows, const AttentionGeometry& geometry)
      : spans(most_spans),
        narrow_slots(kMostNarrowParts / geometry.narrow_blocks_per_segment() + 1),
        slots(2 * (spans + narrow_slots) + most_rows / 4 +
              divide_up(2 * kMostWideBlocks * AttentionGeometry::kWideQueries, geometry.heads())),
        segments(spans + narrow_slots),
        tiles(static_cast<int>(spans + slots +
                               (std::int64_t{most_rows} + slots) * geometry.group / AttentionGeometry::kWideQueries)) {}

  int spans;
  int narrow_slots;  // The first slots, which the narrow kernel merges itself.
  int slots;
  int segments;
  int tiles;
};

// The header of a plan. Its lists follow it.
struct AttentionPlan {
  // What a span has been given, for the planning kernel's own use.
  struct Allotment {
    std::int32_t first_slot;  // -1 if the span's context stays whole.
    std::int32_t first_merge;
  };

  static std::int64_t bytes(const PlanCapacity& room) {
    return sizeof(AttentionPlan) + room.segments * sizeof(Segment) + room.tiles * sizeof(QueryTile) +
           room.slots * sizeof(Merge) + room.spans * sizeof(Allotment);
  }
  BOLIDE_PORTABLE Segment* segments() { return reinterpret_cast<Segment*>(this + 1); }
  BOLIDE_PORTABLE QueryTile* tiles(const PlanCapacity& room) {
    return reinterpret_cast<QueryTile*>(segments() + room.segments);
  }
  BOLIDE_PORTABLE Merge* merges(const PlanCapacity& room) { return reinterpret_cast<Merge*>(tiles(room) + room.tiles); }
  BOLIDE_PORTABLE Allotment* allotments(const PlanCapacity& room) {
    return reinterpret_cast<Allotment*>(merges(room) + room.slots);
  }

  // Copied over the unwritten part of a page's values: what lies there could be NaN, which no mask removes.
  alignas(128) std::uint16_t zeros[kTileElements];
  // These counters are zero between launches. Parts that have finished, for each cut row and narrow block:
  std::uint32_t arrivals[PlanCapacity::kMostNarrowParts];
  std::uint32_t narrow_draws;
  std::uint32_t wide_draws;

  std::int32_t segment_count;
  std::int32_t tile_count;
  std::int32_t merge_count;
  // The narrow kernel, which is bound by memory, starts at once on the multiprocessors that these leave free.
  std::int32_t wide_blocks;
};

// The same for all the layers that share a plan.
struct AttentionWork {
  // The slots, then room for each wide thread's sums and statistics over earlier runs.
  static std::int64_t workspace_bytes(const PlanCapacity& room, const AttentionGeometry& geometry, bool deterministic) {
    const std::int64_t kept = deterministic ? PlanCapacity::kMostWideBlocks * AttentionGeometry::kWideQueries : 0;
    return (std::int64_t{room.slots} * geometry.heads() * (geometry.head_size + 4) + kept * (geometry.head_size + 8)) *
           sizeof(float);
  }

  AttentionGeometry geometry;
  AttentionMode mode;
  PlanCapacity room;
  const Step* step;
  AttentionPlan* plan;
};

struct AttentionProblem : AttentionWork {
  DType dtype;
  float scale;
  KvCache cache;
  const void* query;
  void* out;
  float* workspace;
  // If not null, `out` gets E4M3 codes, and this `code_scale` for each row.
  float* out_scales;
  float code_scale;
  float out_factor;  // From an average of stored values to what `out` gets.
};

void launch_plan_attention(Queue& queue, const AttentionWork& work);

// For 16-bit types and heads of 64 or 128. Those that the mode names are launched in this order.
void launch_wide_attention(Queue& queue, const AttentionProblem& problem);
void launch_narrow_attention(Queue& queue, const AttentionProblem& problem, int most_rows);
void launch_merge_attention(Queue& queue, const AttentionProblem& problem, int most_rows);

// In the wide kernel's place on other GPUs than Hopper. It takes the spans that the narrow kernel does not.
void launch_ampere_attention(Queue& queue, const AttentionProblem& problem, int most_rows, int most_spans);

// For any type, and heads of up to kLargestPlainHead, without tensor cores. It needs no plan.
inline constexpr int kLargestPlainHead = 256;
void launch_plain_attention(Queue& queue, const AttentionProblem& problem, int most_rows);

}  // namespace bolide::cuda
