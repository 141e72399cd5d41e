// Attention over the paged cache (see tile/kv_cache.h). Once a step, a plan divides the work between two kernels:
// sequences with one row go to the narrow one, in segments of their context, and the others to the wide one, in tiles
// of their queries. Both are persistent and read their work from the plan, so a recorded launch serves any lengths.
#pragma once

#include "backends/cuda/queue.h"
#include "backends/cuda/tile/kv_cache.h"
#include "core/dtype.h"
#include "ops/step.h"

namespace bolide::cuda {

struct AttentionGeometry {
  // A narrow block takes up to this many query heads of one KV head.
  static constexpr int kNarrowHeads = 8;
  // A wide block takes this many queries of one KV head: consecutive tokens, each with all the heads of the group.
  static constexpr int kWideQueries = 192;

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

// Part `part` of `parts` of a row's context: positions `begin` up to `end`. Parts leave partial results, which the
// last of them to finish merges.
struct alignas(16) Segment {
  std::int32_t row;
  std::int32_t first_page;  // Of the sequence's table.
  std::int32_t begin;
  std::int32_t end;
  std::int32_t part;
  std::int32_t parts;
  std::int32_t first_partial;
  std::int32_t position;
};

struct QueryTile {
  std::int32_t span;
  std::int32_t first_query;
};

struct AttentionPlan {
  // Contexts are cut so that there are about this many pieces of narrow work, if they are long enough. A lone
  // row gets at most one for each multiprocessor.
  static constexpr int kPiecesWanted = 1024;
  // A cut context has parts of at least half the usual length.
  static constexpr int kMostPartials = 2 * kPiecesWanted;

  static std::int64_t bytes(int most_spans, int most_rows, const AttentionGeometry& geometry) {
    return sizeof(AttentionPlan) + (std::int64_t{most_spans} + kMostPartials) * sizeof(Segment) +
           (most_spans + std::int64_t{most_rows} * geometry.group / AttentionGeometry::kWideQueries) *
               sizeof(QueryTile);
  }
  BOLIDE_PORTABLE Segment* segments() { return reinterpret_cast<Segment*>(this + 1); }
  BOLIDE_PORTABLE QueryTile* tiles() { return reinterpret_cast<QueryTile*>(segments() + segment_count); }

  // Copied over the unwritten part of a page's values: what lies there could be NaN, which no mask removes.
  alignas(128) std::uint16_t zeros[kTileElements];
  // Parts that have finished, for each cut row and narrow block. Zero between launches.
  std::int32_t arrivals[kMostPartials];
  std::int32_t segment_count;
  std::int32_t tile_count;
};

// One narrow block's unnormalized result for a part of a context.
template <int kHeadSize>
struct PartialAttention {
  float sums[AttentionGeometry::kNarrowHeads][kHeadSize];
  float maximum[AttentionGeometry::kNarrowHeads];
  float total[AttentionGeometry::kNarrowHeads];
};

struct AttentionProblem {
  DType dtype;
  AttentionGeometry geometry;
  float scale;
  const Step* step;
  KvCache cache;
  const void* query;
  void* out;
  AttentionPlan* plan;
  void* partials;  // Room for kMostPartials.
};

void launch_plan_attention(Queue& queue, const Step* step, const AttentionGeometry& geometry, AttentionPlan* plan);

// For 16-bit types and heads of 64 or 128.
void launch_narrow_attention(Queue& queue, const AttentionProblem& problem, int most_rows);
void launch_wide_attention(Queue& queue, const AttentionProblem& problem);

// For any type, and heads of up to kLargestPlainHead, without tensor cores. It needs no plan.
inline constexpr int kLargestPlainHead = 256;
void launch_plain_attention(Queue& queue, const AttentionProblem& problem, int most_rows);

}  // namespace bolide::cuda
