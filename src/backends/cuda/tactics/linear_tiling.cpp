#include "backends/cuda/tactics/linear_tiling.h"

#include <cudaTypedefs.h>

#include <algorithm>
#include <array>

#include "backends/cuda/check.h"

namespace bolide::cuda {
namespace {

std::int64_t pieces_of_work(const LinearProblem& problem, const LinearTiling& tiling) {
  return std::int64_t{round_up(divide_up(problem.tiles(), tiling.shape.groups), tiling.paired ? 2 : 1)} *
         divide_up(problem.rows, tiling.shape.tokens) * tiling.splits;
}

// In clocks of a multiprocessor. Twelve-bit weights count as unencoded, so that both split the depth alike and give the
// same bits.
double estimated_time(const LinearProblem& problem, const LinearTiling& tiling) {
  constexpr double kBytesPerClockOfMemory = 1750, kBytesPerClockOfL2 = 3600, kBytesPerClockOfOne = 45,
                   kClocksToDecode = 450;
  const bool scaled = is_scaled(problem.layout.encoding);
  const double tile_bytes =
      kStripsPerTile * (scaled ? problem.layout.slab_bytes : blocks_in_slab(Encoding::none) * kBlockBytes);
  const LinearShape& shape = tiling.shape;
  const int tokens = std::min(shape.tokens, problem.rows);
  const auto rounds = static_cast<double>(divide_up(pieces_of_work(problem, tiling), tiling.blocks));
  const double slab_bytes = shape.groups * tile_bytes + tokens * kSlabColumns * (tiling.paired ? 1 : 2);
  const double multiply =
      shape.groups * std::max({4.0 * shape.tokens, 128.0 + 2 * shape.tokens, scaled ? kClocksToDecode : 0});
  const double slab =
      std::max({multiply, slab_bytes / kBytesPerClockOfOne, slab_bytes * tiling.blocks / kBytesPerClockOfL2});
  const double epilogue = divide_up(tokens, shape.chunk()) * (400 + 30 * shape.chunk() + (tiling.splits > 1 ? 600 : 0));
  const double busy = rounds * (divide_up(problem.layout.slabs, tiling.splits) * slab + epilogue);
  const double memory = problem.tiles() * tile_bytes * problem.layout.slabs / kBytesPerClockOfMemory + epilogue;
  return std::max(busy, memory) + 0.35 * std::min(busy, memory) + (shape.is_small() ? 0 : 3000);
}

LinearStages stages_of(const WeightLayout& layout, const LinearShape& shape) {
  // More requests would only queue in the memory system, where they make the multiprocessors' shares uneven.
  constexpr int kBytesInFlight = 48 << 10;
  const int weight_tiles = is_decoded(layout.encoding) ? 2 : shape.x_tiles();
  LinearStages stages{.weight_bytes = shape.groups * kStripsPerTile * layout.slab_bytes / 2 * weight_tiles};
  const int tiles =
      shape.bytes_for_stages() / (stages.weight_bytes / weight_tiles + shape.x_stage_bytes() / shape.x_tiles());
  stages.weights = std::clamp(tiles / weight_tiles, 2, LinearStages::kMost);
  stages.x = std::min(LinearStages::kMost,
                      (shape.bytes_for_stages() - stages.weights * stages.weight_bytes) / shape.x_stage_bytes());
  stages.weights_in_flight = shape.x_tiles() > 1 ? divide_up(kBytesInFlight, stages.weight_bytes) : stages.weights;
  return stages;
}

// Of a dense array. Dimensions are innermost first.
CUtensorMap tensor_map(const void* data, int element_bytes, std::vector<int> size, std::vector<int> box,
                       CUtensorMapSwizzle swizzle) {
  static const auto encode = [] {
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault),
          "looking up the driver");
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  const std::vector<cuuint64_t> sizes(size.begin(), size.end());
  const std::vector<cuuint32_t> boxes(box.begin(), box.end()), steps(size.size(), 1);
  const cuuint64_t strides[] = {sizes[0] * element_bytes, sizes[0] * sizes[1] * element_bytes};
  CUtensorMap map;
  const CUresult status =
      encode(&map, element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT64, size.size(),
             const_cast<void*>(data), sizes.data(), strides, boxes.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    fail(ErrorCode::device, "CUDA cannot describe a {} x {} matrix: error {}", size[1], size[0],
         static_cast<int>(status));
  }
  return map;
}

}  // namespace

std::vector<LinearTiling> possible_tilings(const LinearProblem& problem, int multiprocessors) {
  std::vector<LinearTiling> tilings;
  for (const LinearShape& shape : kLinearShapes) {
    const bool too_wide = shape.tokens > 32 && shape.tokens >= 2 * problem.rows,
               too_narrow = shape.tokens < std::min(32, problem.rows);
    if (too_wide || too_narrow || !shape.exists_for(problem.layout.encoding)) continue;
    LinearTiling tiling{shape};
    for (const int width : {1, 2}) {
      if (width > shape.groups) continue;
      tiling.paired = width == 2;
      // No more blocks than it takes to finish in the fewest rounds, so that all of them finish together.
      const std::int64_t pieces = pieces_of_work(problem, tiling) / width;
      tiling.blocks = static_cast<int>(divide_up(pieces, divide_up(pieces, multiprocessors / width))) * width;
      tilings.push_back(tiling);
    }
    tiling.paired = false;
    for (tiling.splits = 2; tiling.splits <= 4 && tiling.splits <= problem.layout.slabs; tiling.splits *= 2) {
      // A cluster lies within one group of multiprocessors, and clusters of four leave some of each group over.
      const int usable = tiling.splits == 2 || shape.is_small() ? multiprocessors : multiprocessors * 9 / 10;
      if (pieces_of_work(problem, tiling) > usable) break;
      tiling.blocks = static_cast<int>(pieces_of_work(problem, tiling));
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

LinearTiling choose_tiling(const LinearProblem& problem, int multiprocessors) {
  return std::ranges::min(possible_tilings(problem, multiprocessors), {},
                          [&](const LinearTiling& tiling) { return estimated_time(problem, tiling); });
}

WideLinearParameters wide_parameters(const LinearProblem& problem, const LinearTiling& tiling) {
  const LinearShape& shape = tiling.shape;
  const WeightLayout& layout = problem.layout;
  const int words = layout.slab_bytes / 2 / 8;
  return {tensor_map(problem.weight, 8, {words, 2 * layout.slabs, problem.strips()},
                     {words, is_decoded(layout.encoding) ? 2 : 1, shape.groups * kStripsPerTile},
                     CU_TENSOR_MAP_SWIZZLE_NONE),
          tensor_map(problem.x, 2, {problem.x_width(), problem.rows},
                     {kTile, tiling.paired ? shape.tokens / 2 : shape.tokens}, CU_TENSOR_MAP_SWIZZLE_128B),
          problem, tiling, stages_of(layout, shape)};
}

}  // namespace bolide::cuda
