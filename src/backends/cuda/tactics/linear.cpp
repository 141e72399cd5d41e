// Tactics for Linear.
#include "ops/linear.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/tactics/linear_tiling.h"
#include "backends/cuda/tactics/tactics.h"

namespace bolide::cuda {
namespace {

Epilogue epilogue_of(const Node& node) {
  const Linear& op = *node.as<Linear>();
  if (op.append) return Epilogue::append;
  if (op.gated) return Epilogue::gate;
  return node.has_input(Linear::residual) ? Epilogue::residual : Epilogue::plain;
}

bool epilogue_fits(const Graph& graph, const Node& node) {
  const Linear& op = *node.as<Linear>();
  const DType dtype = graph.type(node.input(Linear::x)).dtype;
  if (graph.type(node.input(Linear::weight)).dtype != dtype) return false;
  if (epilogue_of(node) == Epilogue::plain) return op.result == dtype || op.result == DType::f32;
  if (op.append && (op.append->dtype != dtype || op.append->shape.head_size % kTile != 0)) return false;
  return op.result == dtype && graph.type(node.outputs.front()).width() % 4 == 0 &&
         (!op.gated || op.activation != Activation::none);
}

WeightPtr with_pairs_in_one_tile(const WeightPtr& weight, Pairing pairing) {
  if (pairing.span == kTile) return weight;
  std::vector<RowRun> runs;
  const int half = pairing.span / 2;
  for (int tile = 0; tile < pairing.tiles(static_cast<int>(weight->rows())); ++tile) {
    const int first = pairing.first_feature(tile), count = std::min(Pairing::kHalf, half - first % pairing.span);
    for (const int start : {first, first + half}) {
      runs.push_back({weight, start, count});
      if (count < Pairing::kHalf) runs.push_back({nullptr, 0, Pairing::kHalf - count});
    }
  }
  return join_rows(weight->name(), std::move(runs));
}

class LinearKernel : public Kernel {
 public:
  LinearKernel(const Graph& graph, const Node& node)
      : op_(*node.as<Linear>()),
        input_(graph.type(node.input(Linear::x))),
        epilogue_(epilogue_of(node)),
        features_(static_cast<int>(graph.value(node.input(Linear::weight)).weight->rows())),
        pairing_{op_.append  ? op_.append->shape.head_size
                 : op_.gated ? features_
                             : kTile} {}

  Constant constant(std::size_t input, const WeightPtr& weight) const override {
    return input == Linear::weight ? tiled(with_pairs_in_one_tile(weight, pairing_)) : Kernel::constant(input, weight);
  }

 protected:
  LinearProblem problem_of(const Call& call) const {
    return {.dtype = input_.dtype,
            .rows = rows_of(input_, call),
            .features = features_,
            .depth = width_of(input_),
            .pairing = pairing_,
            .x = call.input(Linear::x),
            .weight = call.input(Linear::weight),
            .squares = call.input<float>(Linear::squares),
            .epsilon = op_.epsilon,
            .bias = call.input<float>(Linear::bias),
            .epilogue = epilogue_,
            .y = call.output(Linear::y),
            .activation = op_.activation,
            .float32_result = op_.result == DType::f32,
            .residual = call.input(Linear::residual),
            .next_gain = call.input<float>(Linear::next_gain),
            .next_scaled = call.output(Linear::next_scaled),
            .next_squares = call.output<float>(Linear::next_squares),
            .entries = call.input<std::int32_t>(Linear::entries),
            .rotations = call.input<float>(Linear::rotations),
            .cache = op_.append ? cache_of(call, *op_.append) : KvCache{}};
  }

 private:
  Linear op_;
  Type input_;
  Epilogue epilogue_;
  int features_;
  Pairing pairing_;
};

int tune(const char* name, int otherwise) { return std::getenv(name) ? std::atoi(std::getenv(name)) : otherwise; }

class HopperLinearKernel final : public LinearKernel {
 public:
  using LinearKernel::LinearKernel;

  void launch(const Call& call) const override {
    CudaDevice& device = device_of(call);
    const LinearProblem problem = problem_of(call);
    LinearTiling tiling = choose_tiling(problem, device.queue().multiprocessors());
    const std::byte* end = static_cast<const std::byte*>(problem.weight) +
                           std::int64_t{problem.tiles()} * problem.depth_tiles() * kTileElements * 2;
    tiling.prefetch_bytes = static_cast<int>(
        std::clamp<std::int64_t>((device.constants_end() - end) / 8192 * 8192, 0, tune("TUNE_PREFETCH", 0) << 20));
    tiling.stages = std::min(tiling.stages, tune("TUNE_STAGES", 99));
    launch_hopper_linear(device.queue(), problem, tiling, tensor_map_of(problem, tiling));
  }
};

class PlainLinearKernel final : public LinearKernel {
 public:
  using LinearKernel::LinearKernel;

  void launch(const Call& call) const override { launch_plain_linear(device_of(call).queue(), problem_of(call)); }
};

}  // namespace

KernelPtr make_hopper_linear(const Graph& graph, const Node& node) {
  if (!node.as<Linear>() || !epilogue_fits(graph, node)) return nullptr;
  // The copy engine needs rows of whole 16-byte units.
  const Type& x = graph.type(node.input(Linear::x));
  return size_of(x.dtype) == 2 && x.width() % 8 == 0 ? std::make_unique<HopperLinearKernel>(graph, node) : nullptr;
}

KernelPtr make_plain_linear(const Graph& graph, const Node& node) {
  if (!node.as<Linear>() || !epilogue_fits(graph, node) || node.has_input(Linear::squares)) return nullptr;
  return std::make_unique<PlainLinearKernel>(graph, node);
}

}  // namespace bolide::cuda
