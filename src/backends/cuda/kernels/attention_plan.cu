// One block turns the step's spans into the attention kernels' work lists. It measures the work, decides which contexts
// to cut, and sorts the pieces by counting. Pieces of equal rank come in any order, which changes no result.
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kQueries = AttentionGeometry::kWideQueries, kKeys = AttentionGeometry::kWideKeys;
// Shorter parts would cost more to merge than to read.
constexpr int kShortestSegmentPages = 4, kShortestTileSteps = 4;
// A lone row's blocks have one piece each, and this many pages can be in a block before the query exists.
constexpr int kShortestLonePages = 3;
// Each list has this many ranks, and a thread for each.
constexpr int kRanks = kThreads / 2;

struct Parameters : AttentionWork {
  int multiprocessors;
};

struct Tallies {
  // For each KV head: the narrow kernel's pages and rows, and the wide kernel's steps over kKeys.
  unsigned pages, narrow_rows, steps;
  int narrow_slots, slots, merges;
  int ranks[2 * kRanks];  // Segments, then tiles.
  int warp_totals[kThreads / 32];
};

// Lower for longer work, in steps of 9% or less.
BOLIDE_DEVICE int rank_of(int length) {
  constexpr int kLongest = 160;
  return max(0, kLongest - static_cast<int>((__float_as_uint(length) - __float_as_uint(1)) >> 20));
}

class Planner {
 public:
  BOLIDE_DEVICE Planner(const Parameters& work, Tallies& tallies)
      : work_(work), geometry_(work.geometry), plan_(*work.plan), tallies_(tallies), step_(*work.step) {}

  BOLIDE_DEVICE void run() {
    tallies_.ranks[threadIdx.x] = 0;
    if (threadIdx.x == 0) {
      tallies_.pages = tallies_.narrow_rows = tallies_.steps = tallies_.narrow_slots = tallies_.merges = 0;
      tallies_.slots = work_.room.narrow_slots;
    }
    __syncthreads();
    measure();
    for (int i = threadIdx.x; i < step_.span_count; i += kThreads) plan_.allotments(work_.room)[i] = allot(span_at(i));
    __syncthreads();
    for_each_piece([&](int rank, const auto&) { atomicAdd(tallies_.ranks + rank, 1); }, [](int, Merge) {});
    place_ranks();
    for_each_piece([&](int rank, const auto& piece) { list_of(piece)[atomicAdd(tallies_.ranks + rank, 1)] = piece; },
                   [&](int place, Merge merge) { plan_.merges(work_.room)[place] = merge; });

    for (int i = threadIdx.x; i < sizeof(plan_.zeros) / 16; i += kThreads)
      reinterpret_cast<uint4*>(plan_.zeros)[i] = {};
    for (int i = threadIdx.x; i < PlanCapacity::kMostNarrowParts; i += kThreads) plan_.arrivals[i] = 0;
    if (threadIdx.x == 0) {
      plan_.narrow_draws = plan_.wide_draws = 0;
      plan_.merge_count = tallies_.merges;
      plan_.wide_blocks = wide_blocks();
    }
  }

 private:
  using Allotment = AttentionPlan::Allotment;

  // The wide kernel's share of a span: `rows` rows with positions `begin` up to `end`, cut at multiples of `length`.
  struct WideShare {
    BOLIDE_DEVICE int parts_until(int position) const { return position / length - begin / length + 1; }
    BOLIDE_DEVICE int parts() const { return end > 0 ? parts_until(end - 1) : 0; }

    int rows, position, begin, end;
    int length = INT32_MAX;
  };

  BOLIDE_DEVICE Span span_at(int index) const {
    Span span = work_.step->spans()[index];
    if (!work_.mode.shares_prefixes) span.shared = {};
    return span;
  }
  BOLIDE_DEVICE Segment* list_of(const Segment&) const { return plan_.segments(); }
  BOLIDE_DEVICE QueryTile* list_of(const QueryTile&) const { return plan_.tiles(work_.room); }

  BOLIDE_DEVICE bool is_narrow(const Span& span) const { return span.rows == 1 && !work_.mode.deterministic; }
  BOLIDE_DEVICE int narrow_begin(const Span& span) const {
    return max(geometry_.first_visible(span.position), span.shared.pages * kPageSize);
  }
  BOLIDE_DEVICE int narrow_pages(const Span& span) const {
    return is_narrow(span) ? span.position / kPageSize - narrow_begin(span) / kPageSize + 1 : 0;
  }
  BOLIDE_DEVICE int narrow_parts(const Span& span) const {
    const int pages = narrow_pages(span);
    return pages <= longest_whole_ ? min(pages, 1) : divide_up(pages, segment_pages_);
  }

  BOLIDE_DEVICE WideShare whole_share(const Span& span) const {
    const int shared = span.shared.pages * kPageSize;
    if (is_narrow(span)) return {span.shared.spans, shared, 0, shared};
    return {span.rows, span.position, geometry_.first_visible(span.position), span.position + span.rows};
  }
  BOLIDE_DEVICE WideShare cut_share(const Span& span) const {
    WideShare share = whole_share(span);
    const bool is_chunk = span.rows > 1;
    if (!work_.mode.merge || (is_chunk && (geometry_.window > 0 || work_.mode.shares_prefixes))) return share;
    const int steps = steps_of(share);
    const int room_for = is_chunk ? (work_.room.slots - work_.room.narrow_slots) / step_.rows : 2 * steps / fair_steps_;
    const int parts = best_parts(steps, min(room_for, (share.position - share.begin) / (kShortestTileSteps * kKeys)));
    if (parts > 1)
      share.length = work_.mode.deterministic ? AttentionMode::kFixedRun : round_up(divide_up(share.end, parts), kKeys);
    return share;
  }
  // Pieces of equal length run in rounds, and the last round may leave many blocks idle.
  BOLIDE_DEVICE int best_parts(float steps, int most) const {
    constexpr float kStepsToMerge = 3;
    int best = 1;
    float least_time = INFINITY;
    for (int parts = 1; parts <= min(most, PlanCapacity::kMostWideBlocks); ++parts) {
      const float time = ceilf(parts * fair_steps_ / steps * 0.999f) * (steps / parts + kStepsToMerge);
      if (time >= least_time) continue;
      best = parts;
      least_time = time;
    }
    return best;
  }
  // Of its average tile.
  BOLIDE_DEVICE static int steps_of(const WideShare& share) {
    return ((share.position + share.end) / 2 - share.begin) / kKeys + 1;
  }
  BOLIDE_DEVICE int tiles_of(const WideShare& share) const { return divide_up(share.rows * geometry_.group, kQueries); }

  BOLIDE_DEVICE void measure() {
    unsigned pages = 0, narrow_rows = 0, steps = 0;
    for (int i = threadIdx.x; i < step_.span_count; i += kThreads) {
      const Span span = span_at(i);
      const WideShare share = whole_share(span);
      pages += narrow_pages(span);
      narrow_rows += is_narrow(span);
      steps += tiles_of(share) * steps_of(share);
    }
    const auto add = [](unsigned& tally, unsigned own) {
      if (const unsigned sum = __reduce_add_sync(kAllLanes, own); threadIdx.x % 32 == 0) atomicAdd(&tally, sum);
    };
    add(tallies_.pages, pages);
    add(tallies_.narrow_rows, narrow_rows);
    add(tallies_.steps, steps);
    __syncthreads();

    // A lone row gets at most one piece for each multiprocessor.
    const int blocks = geometry_.narrow_blocks_per_segment();
    const bool is_lone = tallies_.narrow_rows == 1;
    segment_pages_ =
        is_lone ? max(kShortestLonePages, divide_up(tallies_.pages, max(1, work_.multiprocessors / blocks)))
                : max(kShortestSegmentPages,
                      static_cast<int>(divide_up(std::int64_t{tallies_.pages} * blocks, PlanCapacity::kNarrowPieces)));
    longest_whole_ = 2 * (is_lone ? kShortestSegmentPages : segment_pages_);
    fair_steps_ = static_cast<float>(tallies_.steps) * geometry_.kv_heads / wide_blocks();
  }

  // Too many wide blocks cost little, since narrow ones take their places as they end. Too few would end late.
  BOLIDE_DEVICE int wide_blocks() const {
    // The share of the multiprocessors that fills the memory bus, and the time of a page in that of a wide step.
    constexpr float kBusShare = 0.45f, kPageTime = 0.14f;
    const float wide_time = tallies_.steps, narrow_time = kPageTime * tallies_.pages;
    const int most = min(work_.multiprocessors, PlanCapacity::kMostWideBlocks);
    return ceilf(most * fmaxf(1 - kBusShare, 1 - narrow_time / (wide_time + narrow_time)));
  }

  // There is always room for single rows that the narrow kernel has a part in. Others stay whole if there is none.
  BOLIDE_DEVICE Allotment allot(const Span& span) {
    const int parts = narrow_parts(span) + cut_share(span).parts();
    if (parts == 1) return {-1};
    if (is_narrow(span) && span.shared.pages == 0) return {atomicAdd(&tallies_.narrow_slots, parts)};
    const std::int64_t slots = std::int64_t{span.rows} * parts;
    if (slots > work_.room.slots) return {-1};
    const int first_slot = atomicAdd(&tallies_.slots, slots);
    if (first_slot + slots > work_.room.slots) return {-1};
    const int first_merge = atomicAdd(&tallies_.merges, span.rows);
    return {first_slot, span.shared.pages > 0 ? span.shared.place : first_merge};
  }

  // If the spans are few, a team of threads takes each.
  template <class Visit, class VisitMerge>
  BOLIDE_DEVICE void for_each_piece(Visit visit, VisitMerge visit_merge) const {
    const int teams = min(kThreads, step_.span_count), team = kThreads / teams, member = threadIdx.x % team;
    if (threadIdx.x / team >= teams) return;
    for (int i = threadIdx.x / team; i < step_.span_count; i += teams) {
      const Span span = span_at(i);
      const Allotment given = plan_.allotments(work_.room)[i];
      const WideShare share = given.first_slot < 0 ? whole_share(span) : cut_share(span);
      const int segments = narrow_parts(span), parts = share.parts();
      for (int part = member; part < segments; part += team) {
        const Segment segment = segment_of(span, given, part, segments, parts);
        visit(rank_of(divide_up(segment.end - segment.begin, kPageSize)), segment);
      }
      for (int index = member; index < tiles_of(share) * parts; index += team) {
        const QueryTile tile = tile_of(span, given, share, index / parts, index % parts);
        if (tile.begin < tile.end) visit(kRanks + tile_rank(span, tile), tile);
      }
      if (given.first_slot < 0 || parts == 0) continue;
      for (int row = member; row < span.rows; row += team) {
        visit_merge(given.first_merge + row,
                    {span.first_row + row, given.first_slot + row * parts,
                     is_narrow(span) ? parts + segments : share.parts_until(span.position + row)});
      }
    }
  }

  BOLIDE_DEVICE Segment segment_of(const Span& span, Allotment given, int part, int parts, int wide_parts) const {
    const int begin = narrow_begin(span);
    const auto cut = [&](int index) {
      const int pages = narrow_pages(span);
      return (begin / kPageSize + pages / parts * index + min(index, pages % parts)) * kPageSize;
    };
    const bool is_whole = given.first_slot < 0;
    return {.row = span.first_row,
            .position = span.position,
            .first_page = span.first_page,
            .begin = max(cut(part), begin),
            .end = min(cut(part + 1), span.position + 1),
            .slot = is_whole ? -1 : given.first_slot + wide_parts + part,
            .first_slot = given.first_slot,
            .parts = is_whole || wide_parts > 0 ? 0 : parts};
  }

  BOLIDE_DEVICE QueryTile tile_of(const Span& span, Allotment given, WideShare share, int index, int part) const {
    const int first_query = index * kQueries, queries = min(kQueries, share.rows * geometry_.group - first_query);
    const int row = first_query / geometry_.group, last_row = (first_query + queries - 1) / geometry_.group;
    const bool is_whole = given.first_slot < 0;
    const int cut = (share.begin / share.length + part) * share.length;
    return {.first_row = (is_whole ? span.first_row : given.first_merge) + row,
            .position = share.position + row,
            .first_page = span.first_page,
            .begin = max(cut, geometry_.first_visible(share.position + row)),
            .end = min(min(cut + share.length, share.end), share.position + last_row + 1),
            .part = is_whole ? -1 : part,
            .first_head = first_query % geometry_.group,
            .queries = queries};
  }

  // Short tiles go by sections of the step, so that their keys stay in L2 from one tile to the next.
  BOLIDE_DEVICE int tile_rank(const Span& span, const QueryTile& tile) const {
    constexpr int kShortSteps = 12, kSections = 8, kSectionRows = 4096;
    const int steps = divide_up(tile.end - tile.begin, kKeys);
    if (steps > kShortSteps) return rank_of(steps);
    const int sections_after = min(kSections - 1, (step_.rows - 1 - span.first_row) / kSectionRows);
    return kRanks - sections_after * kShortSteps - steps;
  }

  // Replaces each rank's count by the place of its first piece.
  BOLIDE_DEVICE void place_ranks() {
    __syncthreads();
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, own = tallies_.ranks[threadIdx.x];
    int sum = own;
    for (int distance = 1; distance < 32; distance *= 2) {
      const int below = __shfl_up_sync(kAllLanes, sum, distance);
      if (lane >= distance) sum += below;
    }
    if (lane == 31) tallies_.warp_totals[warp] = sum;
    __syncthreads();
    for (int other = threadIdx.x / kRanks * (kRanks / 32); other < warp; ++other) sum += tallies_.warp_totals[other];
    tallies_.ranks[threadIdx.x] = sum - own;
    if (threadIdx.x == kRanks - 1) plan_.segment_count = sum;
    if (threadIdx.x == 2 * kRanks - 1) plan_.tile_count = sum;
    __syncthreads();
  }

  const Parameters& work_;
  const AttentionGeometry& geometry_;
  AttentionPlan& plan_;
  Tallies& tallies_;
  const Step step_;
  int segment_pages_, longest_whole_;
  float fair_steps_;  // For each wide block.
};

__global__ void __launch_bounds__(kThreads) plan_attention(const __grid_constant__ Parameters parameters) {
  __shared__ Tallies tallies;
  wait_for_inputs();
  Planner(parameters, tallies).run();
}

}  // namespace

void launch_plan_attention(Queue& queue, const AttentionWork& work) {
  queue.launch(plan_attention, {.threads = kThreads}, Parameters{work, queue.multiprocessors()});
  // Attention reads the plan and the step before it waits for its inputs.
  queue.fence();
}

}  // namespace bolide::cuda
