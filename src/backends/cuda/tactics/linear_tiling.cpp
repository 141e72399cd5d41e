#include "backends/cuda/tactics/linear_tiling.h"

#include <cudaTypedefs.h>

#include <algorithm>

#include "backends/cuda/check.h"

namespace bolide::cuda {
namespace {

std::int64_t pieces_of_work(const LinearProblem& problem, const LinearTiling& tiling) {
  const int width = tiling.paired ? 2 : 1;
  return std::int64_t{round_up(divide_up(problem.tiles(), tiling.groups), width)} *
         divide_up(problem.rows, tiling.tokens) * tiling.splits;
}

// In clocks of a multiprocessor.
double estimated_time(const LinearProblem& problem, const LinearTiling& tiling) {
  constexpr double kBytesPerClockOfMemory = 1750, kBytesPerClockOfL2 = 3600, kBytesPerClockOfOne = 38;
  constexpr double kTileBytes = kTileElements * 2;
  const LinearShape shape{tiling.tokens, tiling.groups};
  const auto rounds = static_cast<double>(divide_up(pieces_of_work(problem, tiling), tiling.blocks));
  const double stage_bytes =
      tiling.groups * kTileBytes + std::min(tiling.tokens, problem.rows) * kTile * (tiling.paired ? 1 : 2);
  const double multiply = tiling.groups * std::max(2.0 * tiling.tokens, 64.0 + tiling.tokens);
  const double stage =
      std::max({multiply, stage_bytes / kBytesPerClockOfOne, stage_bytes * tiling.blocks / kBytesPerClockOfL2});
  const double chunks = divide_up(std::min(tiling.tokens, problem.rows), shape.chunk());
  const double epilogue = chunks * (400 + 12 * shape.chunk() + (tiling.splits > 1 ? 500 + 100 * tiling.splits : 0));
  const double busy = rounds * (divide_up(problem.depth_tiles(), tiling.splits) * stage + epilogue);
  const double memory =
      static_cast<double>(problem.tiles()) * problem.depth_tiles() * kTileBytes / kBytesPerClockOfMemory + epilogue;
  return std::max(busy, memory) + 0.15 * std::min(busy, memory) + (shape.is_narrow() ? 0 : 3000);
}

}  // namespace

std::vector<LinearTiling> possible_tilings(const LinearProblem& problem, int multiprocessors) {
  std::vector<LinearTiling> tilings;
  for (const LinearShape& shape : kLinearShapes) {
    if (shape.tokens >= std::max(16, 2 * problem.rows) || (shape.tokens < 32 && shape.tokens < problem.rows)) continue;
    LinearTiling tiling{.tokens = shape.tokens, .groups = shape.groups, .stages = shape.stages()};
    for (const bool paired : {false, true}) {
      if (paired && shape.groups == 1) continue;
      tiling.paired = paired;
      // No more blocks than it takes to finish in the fewest rounds, so that all of them finish together.
      const int width = paired ? 2 : 1;
      const std::int64_t pieces = pieces_of_work(problem, tiling) / width;
      tiling.blocks = static_cast<int>(divide_up(pieces, divide_up(pieces, multiprocessors / width))) * width;
      tilings.push_back(tiling);
    }
    tiling.paired = false;
    for (tiling.splits = 2; tiling.splits <= 8 && 2 * tiling.splits <= problem.depth_tiles(); tiling.splits *= 2) {
      if (pieces_of_work(problem, tiling) > multiprocessors * (shape.is_narrow() ? 2 : 1)) break;
      tiling.blocks = static_cast<int>(pieces_of_work(problem, tiling));
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

LinearTiling choose_tiling(const LinearProblem& problem, int multiprocessors) {
  return std::ranges::min(possible_tilings(problem, multiprocessors), {}, [&](const LinearTiling& tiling) {
    return estimated_time(problem, tiling) * (tiling.blocks > multiprocessors ? 1.5 : 1);
  });
}

CUtensorMap tensor_map_of(const LinearProblem& problem, const LinearTiling& tiling) {
  static const auto encode = [] {
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault),
          "looking up the driver");
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(problem.depth), static_cast<cuuint64_t>(problem.rows)};
  const cuuint64_t row_bytes = sizes[0] * size_of(problem.dtype);
  const cuuint32_t box[] = {kTile, static_cast<cuuint32_t>(tiling.paired ? tiling.tokens / 2 : tiling.tokens)},
                   steps[] = {1, 1};
  CUtensorMap map;
  const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, const_cast<void*>(problem.x), sizes,
                                 &row_bytes, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    fail(ErrorCode::device, "CUDA cannot describe a {} x {} matrix: error {}", problem.rows, problem.depth,
         static_cast<int>(status));
  }
  return map;
}

}  // namespace bolide::cuda
