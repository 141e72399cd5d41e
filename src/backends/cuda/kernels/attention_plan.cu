// One block turns the step's spans into the attention kernels' work lists. Each thread takes a run of spans, or, if
// they are few, a team of threads takes each.
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 512;
// Shorter segments would cost more to merge than to read.
constexpr int kShortestSegmentPages = 4;
// A lone row's blocks have one piece each, and this many pages can be in a block before the query exists.
constexpr int kShortestLonePages = 3;

struct Parameters {
  const Step* step;
  AttentionGeometry geometry;
  AttentionPlan* plan;
  int multiprocessors;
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
  const auto& [step, geometry, plan, multiprocessors] = parameters;
  wait_for_inputs();
  const Span* spans = step->spans();
  const int share = divide_up(step->span_count, kThreads);
  const int team = max(1, kThreads / max(1, step->span_count)), member = threadIdx.x % team;
  const int first = threadIdx.x / team * share, end = min(first + share, step->span_count);
  // Only a team's last thread counts its spans, so that a scan gives the whole team the same place.
  const int end_counted = member == team - 1 ? end : first;
  const auto pages_of = [&](const Span& span) {
    return span.rows > 1 ? 0 : span.position / kPageSize - geometry.first_visible(span.position) / kPageSize + 1;
  };

  // The pages of single rows, and those rows.
  Counts own{};
  for (int i = first; i < end_counted; ++i) own = own + Counts{pages_of(spans[i]), spans[i].rows == 1, 0};
  const auto [pages, single_rows, unused] = scan(own);
  const int blocks = geometry.narrow_blocks_per_segment();
  const bool is_lone = single_rows == 1;
  const int length = is_lone
                         ? max(kShortestLonePages, divide_up(pages, max(1, multiprocessors / blocks)))
                         : max(kShortestSegmentPages,
                               static_cast<int>(divide_up(std::int64_t{pages} * blocks, AttentionPlan::kPiecesWanted)));
  const int longest_whole = 2 * (is_lone ? kShortestSegmentPages : length);
  const auto counts_of = [&](const Span& span) {
    if (span.rows > 1) return Counts{0, 0, divide_up(span.rows * geometry.group, AttentionGeometry::kWideQueries)};
    const int parts = pages_of(span) <= longest_whole ? 1 : divide_up(pages_of(span), length);
    return Counts{parts, parts > 1 ? parts : 0, 0};
  };

  Counts next{};
  for (int i = first; i < end_counted; ++i) next = next + counts_of(spans[i]);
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
    for (int part = member; part < counts.segments; part += team) {
      plan->segments()[next.segments + part] = {
          span.first_row, span.first_page, max(cut(part), visible), min(cut(part + 1), span.position + 1),
          part,           counts.segments, next.partials,           span.position};
    }
    // The last queries see the most keys, so they go first.
    for (int tile = member; tile < counts.tiles; tile += team) {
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
  queue.launch(plan_attention, {.threads = kThreads}, Parameters{step, geometry, plan, queue.multiprocessors()});
  // Attention reads the plan and the step before it waits for its inputs.
  queue.fence();
}

}  // namespace bolide::cuda
