#include "backends/cuda/tactics/linear_tiling.h"

#include <cudaTypedefs.h>

#include <algorithm>
#include <cmath>

#include "backends/cuda/check.h"

namespace bolide::cuda {
namespace {

std::int64_t pieces_of_work(const LinearProblem& problem, const LinearTiling& tiling) {
  return std::int64_t{round_up(divide_up(problem.tiles(), tiling.shape.groups), tiling.paired ? 2 : 1)} *
         divide_up(problem.rows, tiling.tokens) * tiling.splits;
}

// Near the largest of the times, and above it where they are alike.
double soft_maximum(double a, double b, double c = 0) {
  return std::pow(std::pow(a, 6) + std::pow(b, 6) + std::pow(c, 6), 1.0 / 6);
}

// In microseconds on an H100. The constants were fitted to choose well on the output of bench/linear_tilings.cpp.
double estimated_time(const LinearProblem& problem, const LinearTiling& tiling) {
  const LinearShape& shape = tiling.shape;
  const bool decodes = is_decoded(problem.layout.encoding);
  const double tokens = tiling.tokens, groups = shape.groups;
  const double tile_bytes = kStripsPerTile * problem.layout.slab_bytes, x_bytes = tokens * kSlabColumns * 2;
  const auto pieces = static_cast<double>(pieces_of_work(problem, tiling));
  const double rounds = std::ceil(pieces / tiling.blocks), slabs = divide_up(problem.layout.slabs, tiling.splits);

  const double multiplying = groups * (0.0024 * tokens + (decodes ? 0.015 : 0));
  const double slab = soft_maximum(multiplying, decodes ? 0.274 + 0.00144 * tokens + 0.25 * (groups - 1) : 0.298);
  const double of_a_block = rounds * slabs * slab + (rounds - 1) * (shape.overlaps() ? 6.15 : 0.0142 * tokens);
  const double of_memory = 2.55e-7 * problem.tiles() * tile_bytes * problem.layout.slabs;
  // The card slows its clocks as products and traffic draw power.
  const double of_power =
      pieces * slabs * (groups * (5.8e-6 * tokens + 1.87e-7 * tile_bytes) + (tiling.paired ? 0 : 1.9e-8 * x_bytes));
  const double unshared = shape.groups > 1 && !tiling.paired && problem.rows > 4 * tiling.tokens ? 1.05 : 1;

  const double starting = (!shape.is_small() ? 1 : problem.rows > tiling.tokens ? 3 : 0) + (tiling.paired ? 1.3 : 0);
  const double finishing = 0.0055 * std::min(tiling.tokens, problem.rows) * groups / tiling.splits +
                           (tiling.splits > 1 ? 0.6 + 0.0171 * tokens : 0) + (tiling.splits > 2 ? 4.4 : 0);
  return starting + soft_maximum(of_a_block, of_memory, of_power) * unshared + finishing;
}

LinearStages stages_of(const LinearProblem& problem, const LinearTiling& tiling) {
  // More requests would only queue in the memory system, where they make the multiprocessors' shares uneven.
  constexpr int kBytesInFlight = 48 << 10;
  const LinearShape& shape = tiling.shape;
  const int weight_tiles = is_decoded(problem.layout.encoding) ? 2 : shape.x_tiles();
  const int staged_size = pieces_of_work(problem, tiling) <= tiling.blocks ? 0
                          : problem.float32_result && !shape.overlaps()    ? 4
                                                                           : 2;
  LinearStages stages{.x_bytes = shape.x_tiles() * tiling.tokens * kTile * 2,
                      .weight_bytes = shape.groups * kStripsPerTile * problem.layout.slab_bytes / 2 * weight_tiles,
                      .staged_bytes = tiling.tokens * kTile * staged_size};
  const int bytes = shape.most_shared_bytes() - shape.fixed_bytes() - shape.groups * stages.staged_bytes;
  const int tiles = bytes / (stages.weight_bytes / weight_tiles + stages.x_bytes / shape.x_tiles());
  stages.x = std::clamp(tiles / shape.x_tiles(), 2, LinearStages::kMost);
  stages.weights = std::clamp((bytes - stages.x * stages.x_bytes) / stages.weight_bytes, 2, LinearStages::kMost);
  stages.x = std::min(LinearStages::kMost, (bytes - stages.weights * stages.weight_bytes) / stages.x_bytes);
  stages.weights_in_flight = shape.x_tiles() > 1 ? divide_up(kBytesInFlight, stages.weight_bytes) : stages.weights;
  return stages;
}

// As many tiles of tokens as stay in L2, but enough for blocks that run together to share both operands.
int band_of(const LinearProblem& problem, int tokens) {
  constexpr int kBandBytes = 12 << 20, kFewest = 8;
  const int tiles = divide_up(problem.rows, tokens),
            most = std::max(kFewest, kBandBytes / tokens / 2 / problem.x_width());
  return divide_up(tiles, divide_up(tiles, most));
}

// Adds the ways to spread pieces of the tiling's size over blocks.
void add_tilings(std::vector<LinearTiling>& tilings, const LinearProblem& problem, LinearTiling tiling,
                 int multiprocessors) {
  tiling.band = band_of(problem, tiling.tokens);
  for (int width = 1; width <= tiling.shape.groups; ++width) {
    tiling.paired = width == 2;
    // No more blocks than it takes to finish in the fewest rounds, so that all of them finish together.
    const std::int64_t pieces = pieces_of_work(problem, tiling) / width;
    tiling.blocks = static_cast<int>(divide_up(pieces, divide_up(pieces, multiprocessors / width))) * width;
    tilings.push_back(tiling);
  }
  tiling.paired = false;
  for (tiling.splits = 2; tiling.splits <= 4 && tiling.splits <= problem.layout.slabs; tiling.splits *= 2) {
    // A cluster lies within one group of multiprocessors, and clusters of four leave some of each group over.
    if (pieces_of_work(problem, tiling) > (tiling.splits == 2 ? multiprocessors : multiprocessors * 9 / 10)) break;
    tiling.blocks = static_cast<int>(pieces_of_work(problem, tiling));
    tilings.push_back(tiling);
  }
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
    if (!shape.exists_for(problem.layout.encoding) || shape.tokens < std::min(32, problem.rows)) continue;
    const int fewest = shape.fewest_tokens(problem.layout.encoding);
    for (int tokens = fewest; tokens <= shape.tokens; tokens += LinearShape::kTokenStep) {
      const bool too_wide = tokens > 32 && tokens >= 2 * problem.rows;
      const bool fewer_do = tokens > fewest && divide_up(problem.rows, tokens - LinearShape::kTokenStep) ==
                                                   divide_up(problem.rows, tokens);
      if (!too_wide && !fewer_do) add_tilings(tilings, problem, {shape, tokens}, multiprocessors);
    }
  }
  return tilings;
}

LinearTiling choose_tiling(const LinearProblem& problem, int multiprocessors, bool deterministic) {
  std::vector<LinearTiling> tilings = possible_tilings(problem, multiprocessors);
  const auto keep_splits = [&](int splits) {
    std::erase_if(tilings, [&](const LinearTiling& tiling) { return tiling.splits != splits; });
  };
  if (deterministic) {
    keep_splits(1);
  } else if (problem.layout.encoding == Encoding::none && problem.dtype == DType::bf16) {
    // Packing into 12 bits changes no result, so the depth is split as it would be with it.
    LinearProblem packed = problem;
    packed.layout = {Encoding::twelve_bits, problem.layout.slabs, blocks_in_slab(Encoding::twelve_bits) * kBlockBytes};
    keep_splits(choose_tiling(packed, multiprocessors, deterministic).splits);
  }
  return std::ranges::min(tilings, {}, [&](const LinearTiling& tiling) { return estimated_time(problem, tiling); });
}

WideLinearParameters wide_parameters(const LinearProblem& problem, const LinearTiling& tiling) {
  const LinearShape& shape = tiling.shape;
  const WeightLayout& layout = problem.layout;
  const int words = layout.slab_bytes / 2 / 8;
  return {tensor_map(problem.weight, 8, {words, 2 * layout.slabs, problem.strips()},
                     {words, is_decoded(layout.encoding) ? 2 : 1, shape.groups * kStripsPerTile},
                     CU_TENSOR_MAP_SWIZZLE_NONE),
          tensor_map(problem.x, 2, {problem.x_width(), problem.readable_rows},
                     {kTile, tiling.paired ? tiling.tokens / 2 : tiling.tokens}, CU_TENSOR_MAP_SWIZZLE_128B),
          problem, tiling, stages_of(problem, tiling)};
}

}  // namespace bolide::cuda
