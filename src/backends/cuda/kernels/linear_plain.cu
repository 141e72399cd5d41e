// Linear in exact float32 arithmetic. A block takes one weight tile and 32 tokens, a thread 4 features of 4 tokens.
// The next 64 columns of depth load into registers while these are multiplied from shared memory.
#include "backends/cuda/kernels/linear_tile.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kTokens = 32;
constexpr int kPaddedRow = kTile + 4;

struct Parameters {
  LinearProblem problem;
  int splits;
};

template <class T, Epilogue kKind>
__global__ void __launch_bounds__(kThreads) plain_linear(const __grid_constant__ Parameters parameters) {
  constexpr int kWeightQuads = kTileElements / 4 / kThreads, kInputs = kTokens * kTile / kThreads;
  __shared__ __align__(16) float weights[kTile][kPaddedRow], inputs[kTokens][kPaddedRow], staged[kTokens * kTile];
  const LinearProblem& problem = parameters.problem;
  const Split split{parameters.splits, static_cast<int>(blockIdx.x % parameters.splits)};
  const int token_tiles = divide_up(problem.rows, kTokens), work = blockIdx.x / split.count;
  const int tile = work / token_tiles, first_token = work % token_tiles * kTokens;
  const int first_depth = divide_up(problem.depth, kTile) * split.rank / split.count;
  const int end_depth = divide_up(problem.depth, kTile) * (split.rank + 1) / split.count;
  const int across = threadIdx.x % 16, down = threadIdx.x / 16, last_row = problem.strips() * kStripRows - 1;

  Quad<T> next_weights[kWeightQuads];
  float next_inputs[kInputs];
  const auto load_weights = [&](int depth) {
#pragma unroll
    for (int i = 0; i < kWeightQuads; ++i) {
      const int row = min(tile * kTile + down + 8 * i, last_row);
      next_weights[i] = load_quad<T>(problem.weight, problem.layout.element(row, depth * kTile + across * 4));
    }
  };
  const auto load_inputs = [&](int depth) {
    const int column = depth * kTile + threadIdx.x % kTile;
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const int token = first_token + threadIdx.x / kTile + 2 * i;
      const bool exists = token < problem.rows && column < problem.depth;
      next_inputs[i] =
          exists ? float(static_cast<const T*>(problem.x)[std::int64_t{token} * problem.depth + column]) : 0;
    }
  };

  let_next_kernel_start();
  load_weights(first_depth);
  float biases[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) biases[i] = split.rank == 0 ? bias_of_row(problem, tile * kStripsPerTile + i, across) : 0;
  wait_for_inputs();
  load_inputs(first_depth);

  float sums[4][4] = {};
  for (int depth = first_depth; depth < end_depth; ++depth) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kWeightQuads; ++i)
      store_quad<float>(weights[down + 8 * i], across * 4, next_weights[i].floats());
#pragma unroll
    for (int i = 0; i < kInputs; ++i) inputs[threadIdx.x / kTile + 2 * i][threadIdx.x % kTile] = next_inputs[i];
    __syncthreads();
    if (depth + 1 < end_depth) {
      load_weights(depth + 1);
      load_inputs(depth + 1);
    }
    if (first_token + down * 4 >= problem.rows) continue;
#pragma unroll 2
    for (int column = 0; column < kTile; column += 4) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const float4 w = load_quad<float>(weights[across + 16 * (i % 4)], column).floats();
        const float4 x = load_quad<float>(inputs[down * 4 + i / 4], column).floats();
        float& sum = sums[i / 4][i % 4];
        sum = fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sum))));
      }
    }
  }

#pragma unroll
  for (int i = 0; i < 16; ++i)
    staged[StagedTile<T>::float_at(down * 4 + i / 4, across + 16 * (i % 4))] = sums[i / 4][i % 4] + biases[i % 4];
  finish_tile<T, kKind, kThreads, 2>(
      problem, tile, {staged, true, first_token, min(first_token + kTokens, problem.rows), nullptr, split},
      [&] { split.count > 1 ? sync_cluster() : __syncthreads(); });
  // Other blocks may still be reading this one's sums.
  if (split.count > 1) meet_cluster();
}

}  // namespace

void launch_plain_linear(Queue& queue, const LinearProblem& problem, bool deterministic) {
  const int token_tiles = divide_up(problem.rows, kTokens);
  const std::int64_t work = std::int64_t{problem.tiles()} * token_tiles;
  int splits = 1;
  while (queue.is_hopper() && splits < 8 && 2 * splits <= divide_up(problem.depth, kTile) &&
         (deterministic ? problem.tiles() : work) * splits < 2 * queue.multiprocessors())
    splits *= 2;
  with_float_type(problem.dtype, [&](auto type) {
    with_epilogue(problem.epilogue, [&](auto epilogue) {
      queue.launch(plain_linear<decltype(type), decltype(epilogue)::kKind>,
                   {.blocks = work * splits, .threads = kThreads, .cluster = splits}, Parameters{problem, splits});
    });
  });
}

}  // namespace bolide::cuda
