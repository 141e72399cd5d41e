// Linear for up to 8 tokens, which is bound by memory. A block takes one strip; its warps take the slabs in turn, load
// them straight into registers and decode them there.
//
// Many short-lived blocks keep the memory bus full across kernels: whenever one ends, a block of this kernel or of the
// next takes its place and asks for its first slabs at once. Persistent blocks drain and refill in step, which costs
// microseconds at each kernel's end.
#pragma once

#include <new>

#include "backends/cuda/kernels/linear_finish.cuh"
#include "backends/cuda/tile/held_slab.cuh"

namespace bolide::cuda {

// Encoding::int4 in bfloat16 without offsets, in one multiply-add where Scaled takes two. The bits are the same but
// for a factor, which keeps the scale of a subnormal in range and which the caller takes out of its sums.
struct SymmetricInt4 : Scaled<Bfloat16, Encoding::int4> {
  static constexpr int kSmallerByBits = 16;
  static constexpr float kSumFactor = 1 << kSmallerByBits;

  template <class Entry>
  BOLIDE_DEVICE static void load_side(Side& side, const WeightLayout&, Entry entry) {
    entry.read(0, side.scales[0], side.offsets[0], /*both=*/false);
  }

  BOLIDE_DEVICE static std::uint32_t decode(const std::uint32_t (&words)[kBlocks], const Side& side, int half, int i) {
    const auto scale_times = [&](std::uint32_t factor) {
      return P::twice(P::bits(__hmul2(P::of(side.scales[0]), P::of(factor))), half);
    };
    const int place = 4 * i % 8;
    return P::bits(
        __hfma2(P::of(words[half] >> (4 * i - place) & (0xf << place) * kBothHalves),
                scale_times(P::power_of_two(P::kBias - place - kSmallerByBits)),
                scale_times(P::power_of_two(3 - Scaled::kSmallerByBits - kSmallerByBits) | 0x8000 * kBothHalves)));
  }
};

template <class T, class Decoder, Epilogue kKind>
class NarrowLinear {
 public:
  static constexpr int kMostWarps = 8;

  using Finish = Finisher<T, kKind>;

  struct Shared {
    // The epilogue's constants wait here, because the main loop needs all the registers.
    alignas(16) char finishers[2 * sizeof(Finish)];
    alignas(16) SumOf<Decoder> warp_sums[kMostWarps][kMostNarrowRows][kStripRows];
    alignas(16) float row_scales[kStripRows], biases[kStripRows];
    float token_scales[kMostNarrowRows];
  };

  BOLIDE_DEVICE NarrowLinear(const LinearProblem& problem, Shared& shared) : problem_(problem), shared_(shared) {}

  BOLIDE_DEVICE void run() {
    Finish& finisher = reinterpret_cast<Finish*>(shared_.finishers)[lane_ % 2];
    let_next_kernel_start();
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      if (slot < slabs_) request_weights(slot);
    }
    if (threadIdx.x < 2) new (&finisher) Finish(problem_, blockIdx.x);
    if (warp_ == 1 && lane_ < kStripRows) {
      if (multiplies_codes(Decoder::kEncoding))
        shared_.row_scales[lane_] = problem_.row_scales()[blockIdx.x * kStripRows + lane_];
      shared_.biases[lane_] = bias_of_row(problem_, blockIdx.x, lane_);
    }
    __syncwarp();
    if (!problem_.addend) wait_for_inputs();

#pragma unroll
    for (int slot = 0; slot < kXSlots; ++slot) {
      if (slot < slabs_) request_x(slot);
    }
    TokenSums<typename Finish::Operands> own[1] = {{.token = min(static_cast<int>(lane_ / 2), problem_.rows - 1)}};
    if (warp_ == 0) own->operands = finisher.fetch(problem_, own->token);
    // The warps are taken from the end, because the first has the epilogue.
    for (int token = warps_ - 1 - warp_; token < problem_.rows; token += warps_) find_scale(token);

    accumulate();
    __syncthreads();
    if (warp_ > 0) return;
    own->sums = {result_of(own->token, 0), result_of(own->token, 1)};
    if (problem_.addend) wait_for_inputs();
    finish(problem_, finisher, own, [&](int token) { return shared_.token_scales[token]; });
  }

 private:
  // The slabs that a warp has in flight, and those for which it has x.
  static constexpr int kSlots = Decoder::kBlocks > 4 ? 2 : 4, kXSlots = 2;

  // These two take the warp's next slab.
  BOLIDE_DEVICE void request_weights(int slot) {
    held_[slot].load(next_slab_, problem_.layout);
    next_slab_.advance(problem_.layout, warps_);
  }

  BOLIDE_DEVICE void request_x(int slot) {
    const auto column = [&](int i) {
      return Decoder::chunk(lane_ % 4, i % 2) * 8 + (Decoder::chunk(0, i / 2 * 2)) * 8;
    };
    const auto load = [&](int i) {
      return *reinterpret_cast<const uint4*>(next_x_[i % 2] + Decoder::chunk(0, i / 2 * 2) * 8);
    };
    if (x_left_ >= kSlabColumns) [[likely]] {
#pragma unroll
      for (int i = 0; i < 4; ++i) x_[slot][i] = load(i);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) x_[slot][i] = column(i) < x_left_ ? load(i) : uint4{};
    }
    for (const T*& x : next_x_) x += static_cast<unsigned>(warps_ * kSlabColumns);
    x_left_ -= warps_ * kSlabColumns;
  }

  // Lanes of tokens that do not exist repeat the last one.
  BOLIDE_DEVICE const T* first_x(int i) const {
    return static_cast<const T*>(problem_.x) + (min(static_cast<int>(lane_ / 4), problem_.rows - 1) * x_width() +
                                                warp_ * kSlabColumns + Decoder::chunk(lane_ % 4, i) * 8);
  }
  // The number of warps is a power of two.
  BOLIDE_DEVICE int own_slabs() const { return (problem_.layout.slabs + warps_ - 1 - warp_) >> (31 - __clz(warps_)); }
  BOLIDE_DEVICE int x_width() const {
    return multiplies_codes(Decoder::kEncoding) ? problem_.depth / 2 : problem_.depth;
  }

  BOLIDE_DEVICE void find_scale(int token) {
    const int parts = problem_.squares ? divide_up(problem_.depth, kStripRows) : 0;
    float sum = 0;
    for (int first = lane_; first < parts; first += 8 * 32) {
#pragma unroll
      for (int i = 0; i < 8; ++i) sum += first + 32 * i < parts ? problem_.squares[token * parts + first + 32 * i] : 0;
    }
    sum = sum_lanes(sum);
    if (lane_ > 0) return;
    shared_.token_scales[token] = multiplies_codes(Decoder::kEncoding) ? problem_.x_scales[token]
                                  : problem_.squares                   ? scale_from_squares(problem_, sum)
                                                                       : 1;
  }

  BOLIDE_DEVICE void accumulate() {
    SumOf<Decoder> sums[4] = {};
    for (int left = slabs_; left > 0; left -= kSlots) {
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        if (slot >= left) break;
#pragma unroll
        for (int i = 0; i < 4; ++i) held_[slot].decode(i, problem_.overflow).multiply(sums, x_[slot % kXSlots][i]);
        if (slot + kXSlots < left) request_x(slot % kXSlots);
        if (slot + kSlots < left) request_weights(slot);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) shared_.warp_sums[warp_][lane_ % 4 * 2 + i % 2][lane_ / 4 + i / 2 * 8] = sums[i];
  }

  BOLIDE_DEVICE float4 result_of(int token, int quad) const {
    const int first = row_of_quad<kKind>(problem_, quad);
    SumOf<Decoder> sums[4] = {};
#pragma unroll
    for (int warp = 0; warp < kMostWarps; ++warp) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] += warp < warps_ ? shared_.warp_sums[warp][token][first + i] : 0;
    }
    float4 total{float(sums[0]), float(sums[1]), float(sums[2]), float(sums[3])};
    if (multiplies_codes(Decoder::kEncoding)) total = total * load_quad<float>(shared_.row_scales, first).floats();
    float scale = shared_.token_scales[token];
    if constexpr (requires { Decoder::kSumFactor; }) scale *= Decoder::kSumFactor;
    return total * scale + load_quad<float>(shared_.biases, first).floats();
  }

  const LinearProblem& problem_;
  Shared& shared_;
  const unsigned lane_ = threadIdx.x % 32;
  const int warp_ = uniform_warp(), warps_ = blockDim.x / 32;
  const int slabs_ = own_slabs();
  SlabCursor<Decoder, /*kReadOnce=*/true> next_slab_{problem_.weight, problem_.layout,
                                                     blockIdx.x* problem_.layout.slabs + warp_};
  const T* next_x_[2] = {first_x(0), first_x(1)};
  int x_left_ = x_width() - warp_ * kSlabColumns;
  HeldSlab<T, Decoder> held_[kSlots];
  uint4 x_[kXSlots][4];
};

template <class Linear>
__global__ void __launch_bounds__(Linear::kMostWarps * 32, 2)
    narrow_linear(const __grid_constant__ LinearProblem problem) {
  __shared__ typename Linear::Shared shared;
  Linear(problem, shared).run();
}

template <class T>
void launch_narrow_linear_of(Queue& queue, const LinearProblem& problem) {
  // Where there are strips enough, smaller blocks spend less of their time starting and finishing. Sixteen warps fit on
  // a multiprocessor.
  const int fitting = 2 * queue.multiprocessors(), warps = problem.strips() <= fitting       ? 8
                                                           : problem.strips() <= 3 * fitting ? 4
                                                                                             : 2;
  const auto launch = [&]<class Decoder>(Decoder) {
    with_epilogue(problem.epilogue, [&](auto epilogue) {
      using Linear = NarrowLinear<T, Decoder, decltype(epilogue)::kKind>;
      queue.launch(narrow_linear<Linear>, {.blocks = problem.strips(), .threads = warps * 32}, problem);
    });
  };
  if constexpr (kIsBfloat16<T>) {
    if (problem.layout.encoding == Encoding::int4 && problem.layout.side_bytes == 4) return launch(SymmetricInt4{});
  }
  with_decoder<T>(problem.layout.encoding, launch);
}

}  // namespace bolide::cuda
