// Sample: decoding/sample.h on a Team of one block, or of a cluster when there are too few rows to fill the GPU.
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tile/sync.cuh"
#include "decoding/sample.h"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 1024;
constexpr int kLargestCluster = 8;

// What other blocks read alternates between two copies, so one cluster barrier for each exchange is enough.
class ClusterTeam {
 public:
  struct Shared {
    std::uint64_t warp_values[2][32];
    std::uint64_t block_value[2];
    std::uint64_t bins[2][kBins];
    std::uint64_t merged_bins[kBins];
  };

  BOLIDE_DEVICE explicit ClusterTeam(Shared& shared)
      : shared_(shared),
        blocks_(__clusterSizeInBlocks()),
        thread_(__clusterRelativeBlockRank() * kThreads + threadIdx.x) {}

  BOLIDE_DEVICE int blocks() const { return blocks_; }
  BOLIDE_DEVICE bool is_leader() const { return thread_ == 0; }

  template <class Visit>
  BOLIDE_DEVICE void for_each(const float* logits, int count, Visit visit) const {
    constexpr int kAtOnce = 8;
    const int stride = blocks_ * kThreads;
    for (int first = thread_; first < count; first += kAtOnce * stride) {
      float values[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) values[i] = logits[min(first + i * stride, count - 1)];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * stride < count) visit(first + i * stride, values[i]);
      }
    }
  }

  template <class Value, class Merge>
  BOLIDE_DEVICE Value reduce(Value value, Merge merge) {
    const int lane = threadIdx.x % 32;
    const auto merge_lanes = [&](std::uint64_t bits, int lanes) {
      for (int distance = 1; distance < lanes; distance *= 2) {
        bits = cast<std::uint64_t>(merge(cast<Value>(bits), cast<Value>(__shfl_xor_sync(kAllLanes, bits, distance))));
      }
      return bits;
    };
    value_copy_ ^= 1;
    std::uint64_t bits = merge_lanes(cast<std::uint64_t>(value), 32);
    if (lane == 0) shared_.warp_values[value_copy_][threadIdx.x / 32] = bits;
    __syncthreads();
    bits = merge_lanes(shared_.warp_values[value_copy_][lane], 32);
    if (blocks_ > 1) {
      if (threadIdx.x == 0) shared_.block_value[value_copy_] = bits;
      sync_cluster();
      bits = merge_lanes(*in_block(shared_.block_value + value_copy_, lane % blocks_), blocks_);
    }
    return cast<Value>(bits);
  }

  BOLIDE_DEVICE void clear_bins() {
    bins_copy_ ^= 1;
    if (threadIdx.x < kBins) shared_.bins[bins_copy_][threadIdx.x] = 0;
    __syncthreads();
  }

  // Shared memory has no 64-bit atomic add.
  BOLIDE_DEVICE void add_to_bin(int bin, std::uint64_t amount) {
    unsigned* words = reinterpret_cast<unsigned*>(shared_.bins[bins_copy_] + bin);
    const unsigned low = amount, before = atomicAdd(words, low), high = (amount >> 32) + (before + low < before);
    if (high) atomicAdd(words + 1, high);
  }

  template <class Goal>
  BOLIDE_DEVICE Crossing find_crossing(Goal goal) {
    constexpr int kPerLane = kBins / 32;
    sync_cluster();
    if (threadIdx.x < kBins) {
      std::uint64_t sum = 0;
#pragma unroll
      for (int rank = 0; rank < kLargestCluster; ++rank)
        sum += rank < blocks_ ? *in_block(shared_.bins[bins_copy_] + threadIdx.x, rank) : 0;
      shared_.merged_bins[threadIdx.x] = sum;
    }
    __syncthreads();

    const int lane = threadIdx.x % 32;
    std::uint64_t own = 0;
    for (int i = 0; i < kPerLane; ++i) own += shared_.merged_bins[lane * kPerLane + (i + lane / 2) % kPerLane];
    std::uint64_t running = own;
    for (int distance = 1; distance < 32; distance *= 2) {
      const std::uint64_t below = __shfl_up_sync(kAllLanes, running, distance);
      if (lane >= distance) running += below;
    }
    const std::uint64_t wanted = goal(__shfl_sync(kAllLanes, running, 31));
    const int found = __ffs(__ballot_sync(kAllLanes, running >= wanted || lane == 31)) - 1;
    Crossing crossing{found * kPerLane, wanted - __shfl_sync(kAllLanes, running - own, found)};
    walk_to_crossing(shared_.merged_bins, crossing);
    return crossing;
  }

 private:
  template <class To, class From>
  BOLIDE_DEVICE static To cast(From from) {
    static_assert(sizeof(From) <= 8 && sizeof(To) <= 8);
    To to{};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
  }

  Shared& shared_;
  int blocks_;
  int thread_;
  int value_copy_ = 0;
  int bins_copy_ = 0;
};

__global__ void __launch_bounds__(kThreads) sample(const SampleProblem problem) {
  __shared__ ClusterTeam::Shared shared;
  begin_kernel();
  ClusterTeam team(shared);
  const int output = blockIdx.x / team.blocks();
  if (output >= problem.step->outputs) return;
  const Choice choice = problem.step->choices()[output];
  Chosen& chosen = problem.chosen[output];
  choose(team, problem.logits + std::int64_t{output} * problem.vocabulary, problem.vocabulary, choice, chosen);
  if (team.is_leader() && choice.slot >= 0) problem.newest_tokens[choice.slot] = max(chosen.token, 0);
  // Other blocks may still be reading this one's shared memory.
  meet_cluster();
}

}  // namespace

void launch_problem(Queue& queue, const SampleProblem& problem) {
  int cluster = 1;
  while (cluster < kLargestCluster && problem.outputs * cluster * 2 <= queue.multiprocessors()) cluster *= 2;
  queue.launch(sample, {.blocks = problem.outputs * cluster, .threads = kThreads, .cluster = cluster}, problem);
}

}  // namespace bolide::cuda
