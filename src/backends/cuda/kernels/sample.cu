// Sample: decoding/sample.h on a Team of one block, or of a cluster when there are too few rows to fill the GPU.
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tile/sync.cuh"
#include "ops/answer.h"

namespace bolide::cuda {
namespace {

using namespace sampling;

// Two blocks share a multiprocessor, so that one reads its row while the other waits at a barrier.
constexpr int kThreads = 512, kBlocksPerMultiprocessor = 2;
constexpr int kWarps = kThreads / 32;
constexpr int kLargestCluster = 8;

// What other blocks read alternates between two copies, so one cluster barrier for each exchange is enough.
class ClusterTeam {
 public:
  struct Shared {
    uint4 warp_values[2][kWarps];
    uint4 block_value[2];
    std::uint64_t bins[2][kBins];
    std::uint64_t merged_bins[kBins];
    int shortlist[kShortlist];
    int listed;
  };

  BOLIDE_DEVICE ClusterTeam(Shared& shared, std::uint32_t* hidden) : shared_(shared), hidden_(hidden) {}

  BOLIDE_DEVICE int blocks() const { return cluster_size(); }
  BOLIDE_DEVICE bool is_leader() const { return thread() == 0; }
  BOLIDE_DEVICE int thread() const { return cluster_rank() * kThreads + threadIdx.x; }
  BOLIDE_DEVICE int threads() const { return blocks() * kThreads; }
  BOLIDE_DEVICE int local_thread() const { return threadIdx.x; }
  BOLIDE_DEVICE int local_threads() const { return kThreads; }
  BOLIDE_DEVICE void sync() { blocks() > 1 ? sync_cluster() : sync_locally(); }
  BOLIDE_DEVICE void sync_locally() { __syncthreads(); }

  static constexpr int kLoadsAtOnce = 4;
  template <class Body>
  BOLIDE_DEVICE static void unrolled(Body body) {
#pragma unroll
    for (int i = 0; i < kLoadsAtOnce; ++i) body(i);
  }
  BOLIDE_DEVICE static void load(const float* logits, Group (&groups)[kLoadsAtOnce]) {
    // Otherwise each address is computed from the first row's, in four instructions instead of one.
    asm volatile("" : "+l"(logits));
    const auto* fours = reinterpret_cast<const float4*>(logits);
    if (reinterpret_cast<std::uintptr_t>(logits) % sizeof(float4) == 0) {
      unrolled([&](int i) {
        const float4 values = __ldca(fours + groups[i].number);
        memcpy(groups[i].logits, &values, sizeof(values));
      });
      return;
    }
    unrolled([&](int i) {
      const auto* first = reinterpret_cast<const float*>(fours + groups[i].number);
      for (int lane = 0; lane < Group::kTokens; ++lane) groups[i].logits[lane] = __ldca(first + lane);
    });
  }

  template <class Value, class Merge>
  BOLIDE_DEVICE Value reduce(Value value, Merge merge) {
    const int lane = threadIdx.x % 32;
    const auto merge_lanes = [&](Value own, int lanes) {
#pragma unroll 1
      for (int distance = 1; distance < lanes; distance *= 2) {
        std::uint32_t words[sizeof(Value) / 4];
        memcpy(words, &own, sizeof(own));
        for (std::uint32_t& word : words) word = __shfl_xor_sync(kAllLanes, word, distance);
        own = merge(own, cast<Value>(words));
      }
      return own;
    };
    value_copy_ ^= 1;
    value = merge_lanes(value, 32);
    if (lane == 0) shared_.warp_values[value_copy_][threadIdx.x / 32] = cast<uint4>(value);
    __syncthreads();
    value = merge_lanes(cast<Value>(shared_.warp_values[value_copy_][lane % kWarps]), kWarps);
    if (blocks() == 1) return value;
    if (threadIdx.x == 0) shared_.block_value[value_copy_] = cast<uint4>(value);
    sync_cluster();
    const uint4 other = *in_block(shared_.block_value + value_copy_, lane % blocks());
    return merge_lanes(cast<Value>(other), blocks());
  }

  BOLIDE_DEVICE std::uint32_t* hidden() { return hidden_; }
  BOLIDE_DEVICE void hide(unsigned token) { atomicOr(hidden_ + token / kMaskBits, 1U << token % kMaskBits); }

  BOLIDE_DEVICE void clear_shortlist() {
    if (threadIdx.x == 0) shared_.listed = 0;
    __syncthreads();
  }
  BOLIDE_DEVICE void add_to_shortlist(int index) {
    if (const int place = atomicAdd(&shared_.listed, 1); place < kShortlist) shared_.shortlist[place] = index;
  }
  BOLIDE_DEVICE int count_shortlist() {
    __syncthreads();
    return shared_.listed;
  }
  BOLIDE_DEVICE const int* shortlist() const { return shared_.shortlist; }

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
    sync();
    if (threadIdx.x < kBins) {
      std::uint64_t sum = 0;
#pragma unroll
      for (int rank = 0; rank < kLargestCluster; ++rank)
        sum += rank < blocks() ? *in_block(shared_.bins[bins_copy_] + threadIdx.x, rank) : 0;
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
  BOLIDE_DEVICE static To cast(const From& from) {
    static_assert(sizeof(From) <= sizeof(uint4) && sizeof(To) <= sizeof(uint4));
    To to{};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
  }

  Shared& shared_;
  std::uint32_t* hidden_;
  int value_copy_ = 0;
  int bins_copy_ = 0;
};

__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor) sample(const SampleProblem problem) {
  __shared__ ClusterTeam::Shared shared;
  extern __shared__ std::uint32_t hidden[];
  begin_kernel();
  ClusterTeam team(shared, hidden);
  const int output = blockIdx.x / team.blocks();
  if (output >= problem.step->outputs) return;
  answer_choice(team, *problem.step, output, problem.logits, problem.vocabulary, problem.newest_tokens, problem.chosen);
  // Other blocks may still be reading this one's shared memory.
  meet_cluster();
}

}  // namespace

void launch_problem(Queue& queue, const SampleProblem& problem) {
  const int places = queue.multiprocessors() * kBlocksPerMultiprocessor;
  int cluster = 1;
  while (queue.is_hopper() && cluster < kLargestCluster && problem.outputs * cluster * 2 <= places) cluster *= 2;
  const int mask_bytes = divide_up(problem.vocabulary, kMaskBits) * static_cast<int>(sizeof(std::uint32_t));
  queue.launch(
      sample,
      {.blocks = problem.outputs * cluster, .threads = kThreads, .shared_bytes = mask_bytes, .cluster = cluster},
      problem);
}

}  // namespace bolide::cuda
