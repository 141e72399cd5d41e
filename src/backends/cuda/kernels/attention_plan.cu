// One block turns the step's spans into the attention kernels' work lists. Each thread takes a run of spans.
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 512;
// Shorter segments would cost more to merge than to read.
constexpr int kShortestSegmentPages = 4;

struct Parameters {
  const Step* step;
  AttentionGeometry geometry;
  AttentionPlan* plan;
};

struct Counts {
  BOLIDE_DEVICE Counts operator+(Counts b) const {
    return {segments + b.segments, partials + b.partials, tiles + b.tiles};
  }
  int segments, partials, tiles;
};

// Replaces `own` by the sum over the threads before this one, and returns the sum over all.
BOLIDE_DEVICE Counts scan(Counts& own) {
  __shared__ Counts warp_totals[kThreads / 32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const auto from_below = [&](Counts x, int distance) {
    const Counts below{__shfl_up_sync(kAllLanes, x.segments, distance), __shfl_up_sync(kAllLanes, x.partials, distance),
                       __shfl_up_sync(kAllLanes, x.tiles, distance)};
    return lane >= distance ? below : Counts{};
  };
  for (int distance = 1; distance < 32; distance *= 2) own = own + from_below(own, distance);
  __syncthreads();
  if (lane == 31) warp_totals[warp] = own;
  __syncthreads();
  own = from_below(own, 1);
  Counts total{};
  for (int other = 0; other < kThreads / 32; ++other) {
    if (other == warp) own = own + total;
    total = total + warp_totals[other];
  }
  return total;
}

__global__ void __launch_bounds__(kThreads) plan_attention(const Parameters parameters) {
  const auto& [step, geometry, plan] = parameters;
  wait_for_inputs();
  const Span* spans = step->spans();
  const int share = divide_up(step->span_count, kThreads);
  const int first = threadIdx.x * share, end = min(first + share, step->span_count);
  const auto pages_of = [&](const Span& span) {
    return span.rows > 1 ? 0 : span.position / kPageSize - geometry.first_visible(span.position) / kPageSize + 1;
  };

  Counts pages{};
  for (int i = first; i < end; ++i) pages.segments += pages_of(spans[i]);
  const std::int64_t work = std::int64_t{scan(pages).segments} * geometry.narrow_blocks_per_segment();
  const int length = max(kShortestSegmentPages, static_cast<int>(divide_up(work, AttentionPlan::kPiecesWanted)));
  const auto counts_of = [&](const Span& span) {
    if (span.rows > 1) return Counts{0, 0, divide_up(span.rows * geometry.group, AttentionGeometry::kWideQueries)};
    const int parts = pages_of(span) <= 2 * length ? 1 : divide_up(pages_of(span), length);
    return Counts{parts, parts > 1 ? parts : 0, 0};
  };

  Counts next{};
  for (int i = first; i < end; ++i) next = next + counts_of(spans[i]);
  const Counts total = scan(next);
  QueryTile* tiles = reinterpret_cast<QueryTile*>(plan->segments() + total.segments);
  for (int i = first; i < end; ++i) {
    const Span span = spans[i];
    const Counts counts = counts_of(span);
    const int visible = geometry.first_visible(span.position);
    const auto cut = [&](int part) {
      return (visible / kPageSize + static_cast<int>(std::int64_t{pages_of(span)} * part / counts.segments)) *
             kPageSize;
    };
    for (int part = 0; part < counts.segments; ++part) {
      plan->segments()[next.segments + part] = {
          span.first_row, span.first_page, max(cut(part), visible), min(cut(part + 1), span.position + 1),
          part,           counts.segments, next.partials,           span.position};
    }
    // The last queries see the most keys, so they go first.
    for (int tile = 0; tile < counts.tiles; ++tile) {
      tiles[next.tiles + tile] = {i, (counts.tiles - 1 - tile) * AttentionGeometry::kWideQueries};
    }
    next = next + counts;
  }

  for (int i = threadIdx.x; i < sizeof(plan->zeros) / 16; i += kThreads) reinterpret_cast<uint4*>(plan->zeros)[i] = {};
  for (int i = threadIdx.x; i < AttentionPlan::kMostPartials; i += kThreads) plan->arrivals[i] = 0;
  if (threadIdx.x == 0) {
    plan->segment_count = total.segments;
    plan->tile_count = total.tiles;
  }
}

}  // namespace

void launch_plan_attention(Queue& queue, const Step* step, const AttentionGeometry& geometry, AttentionPlan* plan) {
  queue.launch(plan_attention, {.threads = kThreads}, Parameters{step, geometry, plan});
  // Attention reads the plan and the step before it waits for its inputs.
  queue.fence();
}

}  // namespace bolide::cuda
