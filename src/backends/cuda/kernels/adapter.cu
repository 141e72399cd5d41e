// LowRank, with a cluster for each group of rows. The group's rows are the 16 of a warp's product.
//
// Both halves are streams of items, 1 KB of weights each, of which every warp takes one contiguous run:
//   shrink   an item is 16 ranks by 32 columns of x. A tile of ranks is cut among as many warps as there are for each;
//            their sums meet first in the block, then across the cluster
//   expand   an item is 32 features by 16 ranks, and a warp takes whole panels
// A warp keeps two items ahead in registers, the first of them from before x exists. Prefetching more into L2 is
// slower.
//
// The linear kernel that follows needs the result only in its epilogue, and runs beside this one. Its block leaves a
// multiprocessor just room for two blocks of 8 KB and 64 registers a thread, and with six blocks to a cluster, 32
// clusters then run at once. Without clusters, one block does the work of all six in turn.
#include "backends/cuda/kernels/adapter.h"
#include "backends/cuda/tile/streaming.cuh"
#include "backends/cuda/tile/warp_mma.cuh"

namespace bolide::cuda {
namespace {

constexpr int kRows = AdapterGroup::kRows, kParts = kMaxLowRankParts;
constexpr int kWarps = 8, kThreads = 32 * kWarps, kBlocks = 6, kClusterWarps = kBlocks * kWarps;
constexpr int kAhead = 2;  // Items.
constexpr int kItemBytes = 1024, kItemWidth = 32;
static_assert(kParts * kMaxRank / kRankTile <= kClusterWarps);

using Partials = float[kWarps][kRows][kRankTile];  // A block's sums of the first product.

// The padding keeps the rows in different banks.
BOLIDE_PORTABLE constexpr int shrunk_stride(int total_rank) { return total_rank + 8; }
BOLIDE_PORTABLE constexpr int shrunk_bytes(int total_rank) { return kRows * shrunk_stride(total_rank) * 2; }

// Once the warps' sums have met, a block keeps one for each of its tiles. The first product's result lies behind those.
BOLIDE_PORTABLE constexpr int kept_bytes(int tiles) {
  const int kept = (kWarps - 2) / (kClusterWarps / tiles) + 2;
  return (kept < kWarps ? kept : kWarps) * sizeof(Partials) / kWarps;
}
static_assert(kept_bytes(kLowTotalRank / kRankTile) + shrunk_bytes(kLowTotalRank) <= sizeof(Partials));

struct Run {
  BOLIDE_DEVICE void load(int item, uint4 (&halves)[2], std::uint64_t policy) const {
    if (item >= items) return;
    const uint4* own = reinterpret_cast<const uint4*>(bytes + item * kItemBytes) + threadIdx.x % 32;
    halves[0] = load_streamed(own, policy);
    halves[1] = load_streamed(own + 32, policy);
  }

  const std::byte* bytes;
  int items;
};

// Panels are counted through the parts that have a rank.
struct Panel {
  BOLIDE_DEVICE static int count(const LowRankShape& shape, const LowRankEntry& entry, int part) {
    return entry.ranks[part] ? divide_up(shape.part_features[part], kItemWidth) : 0;
  }

  BOLIDE_DEVICE Panel(const LowRankShape& shape, const LowRankEntry& entry, int index) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int panels = count(shape, entry, part), before = min(index, panels);
      tiles = entry.ranks[part] / kRankTile;
      first_item += before * tiles;
      feature = end_feature + before * kItemWidth;
      end_feature += shape.part_features[part];
      if (index < panels) break;
      index -= panels;
      first_rank += entry.ranks[part];
    }
  }

  int first_item = 0, tiles = 0, first_rank = 0, feature = 0;
  int end_feature = 0;  // Of its part.
};

template <class T>
class LowRankWarp {
 public:
  BOLIDE_DEVICE LowRankWarp(const LowRankProblem& problem, const AdapterGroup& group, int block)
      : problem_(problem),
        shape_(problem.shape),
        entry_(group.entry(shape_.site)),
        count_(group.count),
        rows_{threadIdx.x % 32 / 4 < count_ ? group.rows[threadIdx.x % 32 / 4] : -1,
              threadIdx.x % 32 / 4 + 8 < count_ ? group.rows[threadIdx.x % 32 / 4 + 8] : -1},
        warp_(block * kWarps + uniform_warp()),
        tiles_(entry_.total_rank() / kRankTile),
        ways_(kClusterWarps / max(tiles_, 1)),
        policy_(cache_policy(problem.reads_once)) {
    const int chunks = divide_up(shape_.depth, kItemWidth), tile = warp_ / ways_, way = warp_ % ways_;
    first_chunk_ = chunks * way / ways_;
    down_ = {group.image + entry_.down + std::int64_t{tile * chunks + first_chunk_} * kItemBytes,
             tile < tiles_ ? chunks * (way + 1) / ways_ - first_chunk_ : 0};
    const int panels =
        Panel::count(shape_, entry_, 0) + Panel::count(shape_, entry_, 1) + Panel::count(shape_, entry_, 2);
    first_panel_ = panels * warp_ / kClusterWarps;
    const int first_item = Panel(shape_, entry_, first_panel_).first_item;
    up_ = {group.image + entry_.up + std::int64_t{first_item} * kItemBytes,
           Panel(shape_, entry_, panels * (warp_ + 1) / kClusterWarps).first_item - first_item};
  }

  BOLIDE_DEVICE void run_in_cluster(Partials& partials) {
    request(down_);
    wait_for_inputs();
    let_next_kernel_start();
    clear_other_parts();
    if (tiles_ == 0) return;

    shrink(partials[threadIdx.x / 32]);
    __syncthreads();
    sum_in_block(partials);
    sync_cluster();
    request(up_);
    T* shrunk = reinterpret_cast<T*>(&partials) + kept_bytes(tiles_) / sizeof(T);
    sum_over_blocks([&](int block) { return in_block(&partials, block); }, shrunk);
    __syncthreads();
    expand(shrunk);
    // The other blocks may still be reading these partial sums.
    meet_cluster();
  }

  BOLIDE_DEVICE static void run_alone(const LowRankProblem& problem, const AdapterGroup& group, Partials* partials,
                                      T* shrunk) {
#pragma unroll 1
    for (int block = 0; block < kBlocks; ++block) {
      LowRankWarp warp(problem, group, block);
      warp.request(warp.down_);
      warp.shrink(partials[block][threadIdx.x / 32]);
      __syncthreads();
      warp.sum_in_block(partials[block]);
    }
    __syncthreads();
    LowRankWarp(problem, group, 0).sum_over_blocks([&](int block) { return &partials[block]; }, shrunk);
    __syncthreads();
#pragma unroll 1
    for (int block = 0; block < kBlocks; ++block) {
      LowRankWarp warp(problem, group, block);
      warp.request(warp.up_);
      warp.clear_other_parts();
      warp.expand(shrunk);
    }
  }

 private:
  BOLIDE_DEVICE void request(const Run& run) {
#pragma unroll
    for (int i = 0; i < kAhead; ++i) run.load(i, weights_[i], policy_);
  }

  BOLIDE_DEVICE void load_x(int item, uint4 (&halves)[2]) const {
    const int column = (first_chunk_ + item) * kItemWidth + threadIdx.x % 4 * 8;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const T* x = static_cast<const T*>(problem_.x) + std::int64_t{rows_[half]} * shape_.depth + column;
      halves[half] = item < down_.items && rows_[half] >= 0 && column < shape_.depth
                         ? *reinterpret_cast<const uint4*>(x)
                         : uint4{};
    }
  }

  // Both operands take an item's columns in the order in which 16-byte loads deal them out.
  BOLIDE_DEVICE void shrink(float (&partial)[kRows][kRankTile]) {
    uint4 x[kAhead][2];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) load_x(i, x[i]);
    float sums[2][4] = {};
#pragma unroll 1
    for (int first = 0; first < down_.items; first += kAhead) {
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        if (first + i >= down_.items) break;
        const uint4 &top = x[i][0], &bottom = x[i][1];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const uint4& weights = weights_[i][half];
          multiply_in_warp<T>(sums[half], {top.x, bottom.x, top.y, bottom.y}, {weights.x, weights.y});
          multiply_in_warp<T>(sums[half], {top.z, bottom.z, top.w, bottom.w}, {weights.z, weights.w});
        }
        down_.load(first + i + kAhead, weights_[i], policy_);
        load_x(first + i + kAhead, x[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      *reinterpret_cast<float2*>(&partial[threadIdx.x % 32 / 4 + i % 2 * 8][i / 2 * 8 + threadIdx.x % 4 * 2]) = {
          sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]};
    }
  }

  // Leaves one sum for each tile that the block has warps of, in their order.
  BOLIDE_DEVICE void sum_in_block(Partials& partials) const {
    for (int i = threadIdx.x; i < count_ * kRankTile; i += kThreads) {
      const int row = i / kRankTile, rank = i % kRankTile;
      float values[kWarps], sum = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) values[warp] = partials[warp][row][rank];
      int way = warp_ / kWarps * kWarps % ways_, kept = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        partials[kept][row][rank] = sum += values[warp];
        if (++way < ways_) continue;
        way = 0;
        sum = 0;
        ++kept;
      }
    }
  }

  template <class PartialsOf>
  BOLIDE_DEVICE void sum_over_blocks(PartialsOf partials_of, T* shrunk) const {
    for (int i = threadIdx.x; i < tiles_ * count_ * 4; i += kThreads) {
      const int rank = i % 4 * 4, row = i / 4 % count_, tile = i / 4 / count_;
      float4 terms[kBlocks], sum{};
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        const int first = tile * ways_ - block * kWarps;
        terms[block] =
            first < kWarps && first + ways_ > 0
                ? *reinterpret_cast<const float4*>(&(*partials_of(block))[tile - block * kWarps / ways_][row][rank])
                : float4{};
      }
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) sum = sum + terms[block];
      store_quad<T>(shrunk, row * shrunk_stride(tiles_ * kRankTile) + tile * kRankTile + rank, sum);
    }
  }

  BOLIDE_DEVICE void expand(const T* shrunk) {
    const T* own_row = shrunk + threadIdx.x % 16 * shrunk_stride(tiles_ * kRankTile) + threadIdx.x % 32 / 16 * 8;
    int index = first_panel_, tile = 0;
    Panel panel(shape_, entry_, index);
    float sums[4][4] = {};
#pragma unroll 1
    for (int first = 0; first < up_.items; first += kAhead) {
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        if (first + i >= up_.items) break;
        std::uint32_t a[4];
        load_blocks<false>(a, own_row + panel.first_rank + tile * kRankTile);
        const uint4 &low = weights_[i][0], &high = weights_[i][1];
        multiply_in_warp<T>(sums[0], a, {low.x, high.x});
        multiply_in_warp<T>(sums[1], a, {low.y, high.y});
        multiply_in_warp<T>(sums[2], a, {low.z, high.z});
        multiply_in_warp<T>(sums[3], a, {low.w, high.w});
        up_.load(first + i + kAhead, weights_[i], policy_);
        if (++tile < panel.tiles) continue;
        store(sums, panel.feature, panel.end_feature);
#pragma unroll
        for (int j = 0; j < 16; ++j) sums[j / 4][j % 4] = 0;
        tile = 0;
        ++index;
        panel.feature += kItemWidth;
        if (panel.feature >= panel.end_feature) panel = Panel(shape_, entry_, index);
      }
    }
  }

  BOLIDE_DEVICE void clear_other_parts() const {
    int first = 0;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int end = first + shape_.part_features[part];
#pragma unroll 1
      for (int feature = first + warp_ * kItemWidth; entry_.ranks[part] == 0 && feature < end;
           feature += kClusterWarps * kItemWidth) {
        store({}, feature, end);
      }
      first = end;
    }
  }

  // A lane has 8 neighbouring features of two rows.
  BOLIDE_DEVICE void store(const float (&sums)[4][4], int panel_feature, int end_feature) const {
    const int feature = panel_feature + threadIdx.x % 4 * 8;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (rows_[half] < 0) continue;
      std::uint32_t pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        pairs[i] = pack_pair<T>(sums[i % 2 * 2][2 * half + i / 2], sums[i % 2 * 2 + 1][2 * half + i / 2]);
      }
      const std::int64_t at = std::int64_t{rows_[half]} * shape_.features + feature;
      std::uint16_t* y = static_cast<std::uint16_t*>(problem_.y) + at;
      if (at % 8 == 0 && feature + 8 <= end_feature) {
        *reinterpret_cast<uint4*>(y) = {pairs[0], pairs[1], pairs[2], pairs[3]};
        continue;
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (feature + i < end_feature) y[i] = pairs[i / 2] >> i % 2 * 16;
      }
    }
  }

  const LowRankProblem& problem_;
  const LowRankShape& shape_;
  const LowRankEntry entry_;
  const int count_;
  const int rows_[2];  // This lane's, or -1.
  const int warp_;     // Within the cluster.
  const int tiles_, ways_;
  const std::uint64_t policy_;
  int first_chunk_, first_panel_;
  Run down_, up_;
  uint4 weights_[kAhead][2];
};

template <class T>
__global__ void __launch_bounds__(kThreads, 4) low_rank(const __grid_constant__ LowRankProblem problem) {
  extern __shared__ uint4 shared[];
  Partials* partials = reinterpret_cast<Partials*>(shared);
  const AdapterGroup& group = problem.groups[kIsHopper ? blockIdx.x / kBlocks : blockIdx.x];
  if (group.count == 0) return;
  if constexpr (kIsHopper) {
    LowRankWarp<T>(problem, group, blockIdx.x % kBlocks).run_in_cluster(*partials);
  } else {
    LowRankWarp<T>::run_alone(problem, group, partials, reinterpret_cast<T*>(partials + kBlocks));
  }
}

// For float32 and odd depths: a block for each row, in float32 arithmetic.
template <class T>
__global__ void __launch_bounds__(1024) plain_low_rank(const LowRankProblem problem) {
  __shared__ float shrunk[kParts * kMaxRank];
  constexpr LowRankLayout kLayout = kLowRankLayout;
  const LowRankShape& shape = problem.shape;
  const AdapterGroup& group = problem.groups[blockIdx.x / kRows];
  if (blockIdx.x % kRows >= group.count) return;
  const LowRankEntry entry = group.entry(shape.site);
  const std::int64_t row = group.rows[blockIdx.x % kRows];
  wait_for_inputs();
  let_next_kernel_start();

  const T* x = static_cast<const T*>(problem.x) + row * shape.depth;
  const T* down = reinterpret_cast<const T*>(group.image + entry.down);
  for (int rank = threadIdx.x / 32; rank < entry.total_rank(); rank += blockDim.x / 32) {
    float sum = 0;
    for (int column = threadIdx.x % 32; column < shape.depth; column += 32) {
      sum += static_cast<float>(x[column]) * static_cast<float>(down[kLayout.down.at(rank, column, shape.depth)]);
    }
    sum = sum_lanes(sum);
    if (threadIdx.x % 32 == 0) shrunk[rank] = sum;
  }
  __syncthreads();

  const T* up = reinterpret_cast<const T*>(group.image + entry.up);
  T* y = static_cast<T*>(problem.y) + row * shape.features;
  const float* own = shrunk;
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    const int rank = entry.ranks[part], features = shape.part_features[part];
    for (int feature = threadIdx.x; feature < features; feature += blockDim.x) {
      float sum = 0;
      for (int i = 0; i < rank; ++i) sum += own[i] * static_cast<float>(up[kLayout.up.at(feature, i, rank)]);
      y[feature] = sum;
    }
    up += kLayout.up.elements(features, rank);
    y += features;
    own += rank;
  }
}

template <class T>
__global__ void insert_embeddings(const InsertProblem problem) {
  begin_kernel();
  const T* embedding = reinterpret_cast<const T*>(problem.embeddings[blockIdx.x]);
  T* row = static_cast<T*>(problem.x) + std::int64_t{blockIdx.x} * problem.width;
  for (int i = threadIdx.x; embedding && i < problem.width; i += kThreads) row[i] = embedding[i];
}

}  // namespace

void launch_problem(Queue& queue, const LowRankProblem& problem) {
  if (problem.dtype == DType::f32 || problem.shape.depth % 8 != 0) {
    return with_float_type(problem.dtype, [&]<class T>(T) {
      queue.launch(plain_low_rank<T>, {.blocks = problem.group_count * kRows, .threads = 1024}, problem);
    });
  }
  const int cluster = queue.is_hopper() ? kBlocks : 1;
  const int shrunk = problem.has_high_ranks || cluster == 1 ? shrunk_bytes(kParts * kMaxRank) : 0;
  const Grid grid{.blocks = problem.group_count * cluster,
                  .threads = kThreads,
                  .shared_bytes = kBlocks / cluster * static_cast<int>(sizeof(Partials)) + shrunk,
                  .cluster = cluster};
  with_16_bit_type(problem.dtype, [&]<class T>(T) { queue.launch(low_rank<T>, grid, problem); });
}

void launch_problem(Queue& queue, const InsertProblem& problem) {
  with_float_type(problem.dtype, [&]<class T>(T) {
    queue.launch(insert_embeddings<T>, {.blocks = problem.rows, .threads = kThreads}, problem);
  });
}

}  // namespace bolide::cuda
