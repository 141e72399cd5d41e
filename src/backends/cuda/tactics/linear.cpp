// Tactics for Linear.
#include "ops/linear.h"

#include "backends/cuda/packing.h"
#include "backends/cuda/tactics/linear_tiling.h"
#include "backends/cuda/tactics/tactics.h"

namespace bolide::cuda {
namespace {

const Weight& weight_of(const Graph& graph, const Node& node) {
  return *graph.value(node.input(Linear::weight)).weight;
}

Epilogue epilogue_of(const Node& node) {
  const Linear& op = *node.as<Linear>();
  if (op.append) return Epilogue::append;
  if (op.gated) return Epilogue::gate;
  return node.has_input(Linear::residual) ? Epilogue::residual : Epilogue::plain;
}

bool epilogue_fits(const Graph& graph, const Node& node) {
  const Linear& op = *node.as<Linear>();
  const DType dtype = weight_of(graph, node).dtype();
  if (!node.has_input(Linear::x_scales) && graph.type(node.input(Linear::x)).dtype != dtype) return false;
  if (epilogue_of(node) == Epilogue::plain) return op.result == dtype || op.result == DType::f32;
  if (op.append && (op.append->dtype != dtype || (op.append->coding && op.append->coding->code != Code::fp8) ||
                    op.append->shape.head_size % kTile != 0))
    return false;
  return op.result == dtype && graph.type(node.outputs.front()).width() % 8 == 0 &&
         (!op.gated || op.activation != Activation::none);
}

WeightPtr with_pairs_in_one_strip(const WeightPtr& weight, Pairing pairing) {
  if (pairing.span == kStripRows) return weight;
  std::vector<RowRun> runs;
  for (int strip = 0; strip < weight->rows() / kStripRows; ++strip) {
    runs.push_back({weight, pairing.first_feature(strip), Pairing::kHalf});
    runs.push_back({weight, pairing.first_feature(strip) + pairing.span / 2, Pairing::kHalf});
  }
  return join_rows(weight->name(), std::move(runs));
}

class LinearKernel : public Kernel {
 public:
  LinearKernel(const Graph& graph, const Node& node, Encoding encoding)
      : op_(*node.as<Linear>()),
        input_(graph.type(node.input(Linear::x))),
        epilogue_(epilogue_of(node)),
        dtype_(weight_of(graph, node).dtype()),
        features_(static_cast<int>(weight_of(graph, node).rows())),
        layout_(layout_of(weight_of(graph, node), encoding)),
        pairing_{op_.append  ? op_.append->shape.head_size
                 : op_.gated ? features_
                             : kStripRows} {}

  Constant constant(std::size_t input, const WeightPtr& weight) const override {
    return input == Linear::weight ? in_strips(with_pairs_in_one_strip(weight, pairing_), layout_.encoding)
                                   : Kernel::constant(input, weight);
  }

 protected:
  LinearProblem problem_of(const Call& call) const {
    const Rounding rounding = op_.rounding.value_or(Rounding{.scale = 1});
    return {.dtype = dtype_,
            .rows = rows_of(input_, call),
            .readable_rows = static_cast<int>(input_.shape.front().at(call.limits.sizes())),
            .is_narrow = is_narrow_step(rows_of(input_, call), call.limits.deterministic),
            .features = features_,
            .depth = width_of(input_),
            .pairing = pairing_,
            .layout = layout_,
            .x = call.input(Linear::x),
            .weight = call.input(Linear::weight),
            .overflow = device_of(call).overflow_rows_of(call.input(Linear::weight)),
            .x_scales = call.input<float>(Linear::x_scales),
            .squares = call.input<float>(Linear::squares),
            .epsilon = op_.epsilon,
            .gain_factor = op_.gain_factor,
            .bias = call.input<float>(Linear::bias),
            .addend = call.input(Linear::addend),
            .epilogue = epilogue_,
            .y = call.output(Linear::y),
            .activation = op_.activation,
            .float32_result = op_.result == DType::f32,
            .y_code = rounding.code,
            .y_scale = rounding.scale,
            .to_y_codes = 1 / rounding.scale,
            .y_scales = op_.rounding ? call.output<float>(Linear::y_scales) : nullptr,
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
  DType dtype_;
  int features_;
  WeightLayout layout_;
  Pairing pairing_;
};

class TensorCoreLinearKernel final : public LinearKernel {
 public:
  using LinearKernel::LinearKernel;

  void launch(const Call& call) const override {
    Queue& queue = device_of(call).queue();
    const LinearProblem problem = problem_of(call);
    if (problem.is_narrow) return launch_narrow_linear(queue, problem);
    if (!queue.is_hopper()) return launch_ampere_linear(queue, problem);
    launch_wide_linear(
        queue, wide_parameters(problem, choose_tiling(problem, queue.multiprocessors(), call.limits.deterministic)));
  }
};

class PlainLinearKernel final : public LinearKernel {
 public:
  using LinearKernel::LinearKernel;

  void launch(const Call& call) const override {
    launch_plain_linear(device_of(call).queue(), problem_of(call), call.limits.deterministic);
  }
};

}  // namespace

KernelPtr make_tensor_core_linear(const Graph& graph, const Node& node) {
  if (!node.as<Linear>() || !epilogue_fits(graph, node)) return nullptr;
  const Linear& op = *node.as<Linear>();
  const Weight& weight = weight_of(graph, node);
  const auto encoding =
      node.has_input(Linear::x_scales) ? encoding_for_codes(weight, op.x_code) : encoding_for(weight, op.twelve_bits);
  // Rows of x are read in 16-byte units.
  if (!encoding || size_of(weight.dtype()) != 2 || weight.columns() % 8 != 0) return nullptr;
  return std::make_unique<TensorCoreLinearKernel>(graph, node, *encoding);
}

KernelPtr make_plain_linear(const Graph& graph, const Node& node) {
  if (!node.as<Linear>() || !epilogue_fits(graph, node) || node.has_input(Linear::squares) ||
      node.has_input(Linear::x_scales))
    return nullptr;
  return std::make_unique<PlainLinearKernel>(graph, node, Encoding::none);
}

}  // namespace bolide::cuda
