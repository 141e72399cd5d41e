// Linear for up to 8 tokens, which is bound by memory. A block takes one strip; its warps take the patches in turn and
// load them straight into the registers that the tensor cores read.
//
// Many short-lived blocks keep the memory bus full across kernels: whenever one ends, a block of this kernel or of the
// next takes its place and asks for its first 64 KB at once. Persistent blocks drain and refill in step, which costs
// microseconds at each kernel's end.
#include <new>

#include "backends/cuda/kernels/linear_finish.cuh"
#include "backends/cuda/tile/warp_mma.cuh"

namespace bolide::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kPatchesInFlight = 4;
static_assert(kWarps == kMostNarrowRows, "each warp finds one token's scale");

// With .nc, ptxas moves the load below the wait for the previous kernel.
BOLIDE_DEVICE uint4 load_once(const void* global) {
  uint4 x;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0,%1,%2,%3}, [%4], %5;"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "l"(global), "l"(cache_policy(/*read_once=*/true))
               : "memory");
  return x;
}

// A lane has 8 neighbouring columns, not the ones that the instruction expects. That is the same for both operands, so
// the sum is unchanged.
template <class T>
BOLIDE_DEVICE void multiply_columns(float (&sums)[4], uint4 upper_rows, uint4 lower_rows, uint4 x) {
  multiply_in_warp<T>(sums, {upper_rows.x, lower_rows.x, upper_rows.y, lower_rows.y}, {x.x, x.y});
  multiply_in_warp<T>(sums, {upper_rows.z, lower_rows.z, upper_rows.w, lower_rows.w}, {x.z, x.w});
}

template <class T, Epilogue kKind>
__global__ void __launch_bounds__(kWarps * 32, 2) narrow_linear(const __grid_constant__ LinearProblem problem) {
  using Finish = Finisher<T, kKind>;
  // The epilogue's constants wait here, because the main loop needs all the registers.
  __shared__ __align__(16) char finisher_bytes[2 * sizeof(Finish)];
  __shared__ __align__(16) float warp_sums[kWarps][kMostNarrowRows][kStripRows];
  __shared__ float scales[kMostNarrowRows];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, patches = problem.depth_tiles();
  Finish& finisher = reinterpret_cast<Finish*>(finisher_bytes)[lane % 2];
  let_next_kernel_start();

  const T* strip = static_cast<const T*>(problem.weight) + std::int64_t{blockIdx.x} * patches * kPatchElements +
                   in_patch(lane / 4, lane % 4 * 8);
  uint4 weights[kPatchesInFlight][4];
  const auto request = [&](int slot, int patch) {
    if (patch >= patches) return;
#pragma unroll
    for (int block = 0; block < 4; ++block)
      weights[slot][block] = load_once(strip + patch * kPatchElements + block * (kPatchElements / 4));
  };
#pragma unroll
  for (int slot = 0; slot < kPatchesInFlight; ++slot) request(slot, warp + slot * kWarps);
  if (threadIdx.x < 2) new (&finisher) Finish(problem, blockIdx.x);
  __syncwarp();
  wait_for_inputs();

  const T* x = static_cast<const T*>(problem.x) + lane / 4 * problem.depth + lane % 4 * 8;
  const int x_end = lane / 4 < problem.rows ? problem.depth - lane % 4 * 8 : 0;
  uint4 inputs[kPatchesInFlight][2];
  const auto request_inputs = [&](int slot, int patch) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int column = patch * kTile + half * 32;
      inputs[slot][half] = column < x_end ? *reinterpret_cast<const uint4*>(x + column) : uint4{};
    }
  };
#pragma unroll
  for (int slot = 0; slot < kPatchesInFlight; ++slot) request_inputs(slot, warp + slot * kWarps);

  TokenSums<Finish> own[1] = {{.token = lane / 2, .wanted = lane / 2 < problem.rows}};
  if (warp == 0) own->operands = finisher.fetch(problem, min(own->token, problem.rows - 1));
  // The warps are taken from the end, because the first has the epilogue.
  if (const int token = kWarps - 1 - warp; token < problem.rows) {
    const int parts = problem.squares ? divide_up(problem.depth, kStripRows) : 0;
    float sum = 0;
    for (int first = lane; first < parts; first += 8 * 32) {
#pragma unroll
      for (int i = 0; i < 8; ++i) sum += first + 32 * i < parts ? problem.squares[token * parts + first + 32 * i] : 0;
    }
    sum = sum_lanes(sum);
    if (lane == 0) scales[token] = problem.squares ? rsqrtf(sum / problem.depth + problem.epsilon) : 1;
  }

  float sums[4] = {};
  for (int first = warp; first < patches; first += kPatchesInFlight * kWarps) {
#pragma unroll
    for (int slot = 0; slot < kPatchesInFlight; ++slot) {
      const int patch = first + slot * kWarps;
      if (patch >= patches) break;
#pragma unroll
      for (int half = 0; half < 2; ++half)
        multiply_columns<T>(sums, weights[slot][half], weights[slot][2 + half], inputs[slot][half]);
      request_inputs(slot, patch + kPatchesInFlight * kWarps);
      request(slot, patch + kPatchesInFlight * kWarps);
    }
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8;
    warp_sums[warp][lane % 4 * 2 + i % 2][quad_of_row<kKind>(row) * 8 + thread_of_row<kKind>(row) * 4 + row % 4] =
        sums[i];
  }
  __syncthreads();
  if (warp > 0) return;
  if (own->wanted) {
    own->scale = scales[own->token];
#pragma unroll
    for (const auto& of_warp : warp_sums) {
      own->sums = {own->sums.low + load_quad<float>(of_warp[own->token], lane % 2 * 4).floats(),
                   own->sums.high + load_quad<float>(of_warp[own->token], 8 + lane % 2 * 4).floats()};
    }
  }
  finish(problem, finisher, own);
}

}  // namespace

void launch_narrow_linear(Queue& queue, const LinearProblem& problem) {
  with_16_bit_type(problem.dtype, [&](auto type) {
    with_epilogue(problem.epilogue, [&](auto epilogue) {
      queue.launch(narrow_linear<decltype(type), decltype(epilogue)::kKind>,
                   {.blocks = problem.strips(), .threads = kWarps * 32}, problem);
    });
  });
}

}  // namespace bolide::cuda
