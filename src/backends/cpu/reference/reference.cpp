// Each kernel widens its inputs to float32, computes, and rounds its result once. Quantized weights are decoded to
// float32 as they load. A cache entry is a key, then a value; if they are int8 codes, each head's scale follows them.
#include "backends/cpu/reference/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "backends/cpu/adapter_tactics.h"
#include "backends/cpu/cpu_device.h"
#include "backends/cpu/step_tactics.h"
#include "core/quantized.h"
#include "ops/linear.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "ops/quantize.h"
#include "ops/rotary.h"
#include "ops/rows.h"

namespace bolide::cpu::reference {
namespace {

using Floats = std::vector<float>;

Floats widen(const void* data, DType dtype, std::int64_t first, std::int64_t count) {
  Floats values(count);
  convert(static_cast<const std::byte*>(data) + first * size_of(dtype), dtype, values.data(), DType::f32, count);
  return values;
}

double dot(const float* a, const float* b, std::int64_t count) {
  double sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += double{a[i]} * b[i];
  return sum;
}

// The types of a node's inputs and of its one output.
class Operands {
 public:
  Operands(const Graph& graph, const Node& node) : output_(graph.type(node.outputs.front())) {
    for (const ValueId id : node.inputs) {
      inputs_.push_back(id == kNoValue ? Type{} : graph.type(id));
      if (id != kNoValue && graph.value(id).weight && graph.value(id).weight->format())
        inputs_.back().dtype = DType::f32;
    }
  }

  std::int64_t width(std::size_t input) const { return inputs_[input].width(); }
  // Empty if the input is left out.
  Floats whole(const Call& call, std::size_t input) const {
    if (!call.input(input)) return {};
    return widen(call.input(input), inputs_[input].dtype, 0, inputs_[input].elements(call.sizes));
  }
  Floats row(const Call& call, std::size_t input, std::int64_t index) const {
    return widen(call.input(input), inputs_[input].dtype, index * width(input), width(input));
  }

  Floats blank_output(const Call& call) const { return Floats(output_.elements(call.sizes)); }
  void write(const Call& call, const Floats& values) const {
    convert(values.data(), DType::f32, call.output(), output_.dtype, std::ssize(values));
  }

 private:
  std::vector<Type> inputs_;
  Type output_;
};

Floats compute(const Embed&, const Operands& operands, const Call& call) {
  Floats y;
  for (int row = 0; row < call.sizes.rows; ++row) {
    const Floats found = operands.row(call, Embed::table, call.input<std::int32_t>(Embed::indexes)[row]);
    y.insert(y.end(), found.begin(), found.end());
  }
  return y;
}

Floats compute(const Linear&, const Operands& operands, const Call& call) {
  const Floats x = operands.whole(call, Linear::x), bias = operands.whole(call, Linear::bias);
  const Floats addend = operands.whole(call, Linear::addend);
  Floats y = operands.blank_output(call);
  const std::int64_t in = operands.width(Linear::x), rows = std::ssize(x) / in, out = std::ssize(y) / rows;
  CpuDevice::of(call).pool().for_each(out, [&](std::int64_t column) {
    const Floats weights = operands.row(call, Linear::weight, column);
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t at = row * out + column;
      y[at] = static_cast<float>(dot(&x[row * in], weights.data(), in) + (addend.empty() ? 0 : addend[at]) +
                                 (bias.empty() ? 0 : bias[column]));
    }
  });
  return y;
}

Floats compute(const Norm& op, const Operands& operands, const Call& call) {
  Floats x = operands.whole(call, Norm::x);
  const Floats gain = operands.whole(call, Norm::gain), bias = operands.whole(call, Norm::bias);
  const auto size = static_cast<double>(gain.size());
  for (std::size_t first = 0; first < x.size(); first += gain.size()) {
    const std::span group(&x[first], gain.size());
    double mean = 0, variance = 0;
    for (const float value : group) mean += op.kind == Norm::layer ? value / size : 0;
    for (const float value : group) variance += (value - mean) * (value - mean) / size;
    const double deviation = std::sqrt(variance + op.epsilon);
    for (std::size_t i = 0; i < group.size(); ++i) {
      group[i] = static_cast<float>((group[i] - mean) / deviation * gain[i] + (bias.empty() ? 0 : bias[i]));
    }
  }
  return x;
}

Floats compute(const Activate& op, const Operands& operands, const Call& call) {
  Floats x = operands.whole(call, 0);
  for (float& value : x) value = activate(op.activation, value);
  return x;
}

Floats compute(const Binary& op, const Operands& operands, const Call& call) {
  Floats a = operands.whole(call, 0);
  const Floats b = operands.whole(call, 1);
  for (std::size_t i = 0; i < a.size(); ++i) a[i] = op.kind == Binary::add ? a[i] + b[i] : a[i] * b[i];
  return a;
}

// Returns the group's scale.
float encode(const Rounding& rounding, std::span<const float> group, std::uint8_t* codes) {
  float peak = 0;
  for (const float value : group) peak = std::isnan(value) ? value : std::max(peak, std::abs(value));
  const float scale = rounding.scale != 0 ? rounding.scale : peak / reach_of(rounding.code);
  for (const float value : group) *codes++ = code_of(rounding.code, scale != 0 ? value / scale : 0);
  return scale;
}

Floats compute(const Round& op, const Operands& operands, const Call& call) {
  Floats x = operands.whole(call, 0);
  const std::int64_t width = operands.width(0), size = op.rounding.group ? op.rounding.group : width;
  std::vector<std::uint8_t> codes(size);
  for (std::int64_t row = 0; row < std::ssize(x); row += width) {
    for (std::int64_t first = 0; first < width; first += size) {
      const std::span group(&x[row + first], std::min(size, width - first));
      const float scale = encode(op.rounding, group, codes.data());
      for (std::size_t i = 0; i < group.size(); ++i) group[i] = value_of(op.rounding.code, codes[i]) * scale;
    }
  }
  return x;
}

Floats compute(const PermuteColumns&, const Operands& operands, const Call& call) {
  const Floats x = operands.whole(call, PermuteColumns::x);
  Floats y = operands.blank_output(call);
  const std::int64_t width = operands.width(PermuteColumns::x);
  for (std::int64_t i = 0; i < std::ssize(y); ++i) {
    y[i] = x[i / width * width + call.input<std::int32_t>(PermuteColumns::order)[i % width]];
  }
  return y;
}

// No Linear here takes the squares.
Floats compute(const Prescale&, const Operands& operands, const Call& call) {
  Floats x = operands.whole(call, Prescale::x);
  const Floats gain = operands.whole(call, Prescale::gain);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] *= gain[i % gain.size()];
  return x;
}

Floats compute(const Rotate&, const Operands& operands, const Call& call) {
  Floats x = operands.whole(call, Rotate::x);
  const Floats rotations = operands.whole(call, Rotate::rotations);
  const std::int64_t head_size = operands.width(Rotate::rotations), pairs = head_size / 2;
  for (std::int64_t head = 0; head < std::ssize(x); head += head_size) {
    const float* cosines = &rotations[head / operands.width(Rotate::x) * head_size];
    for (std::int64_t i = 0; i < pairs; ++i) {
      const double a = x[head + i], b = x[head + pairs + i], cosine = cosines[i], sine = cosines[pairs + i];
      x[head + i] = static_cast<float>(a * cosine - b * sine);
      x[head + pairs + i] = static_cast<float>(b * cosine + a * sine);
    }
  }
  return x;
}

std::uint8_t* entry_at(const StateSpec& state, const Call& call, std::int64_t index) {
  return static_cast<std::uint8_t*>(call.states[state.index]) + index * state.bytes_per_token();
}

// Heads are counted through the keys, then the values. 0 if the scale is in the entry.
float fixed_scale(const StateSpec& state, std::size_t head) {
  if (state.coding->code == Code::int8) return 0;
  return static_cast<int>(head) < state.shape.kv_heads ? state.coding->key_scale : state.coding->value_scale;
}

void write_entry(const StateSpec& state, std::span<const float> values, std::uint8_t* entry) {
  if (!state.coding) return convert(values.data(), DType::f32, entry, state.dtype, std::ssize(values));
  for (std::size_t head = 0, size = state.shape.head_size; head < values.size() / size; ++head) {
    const Rounding rounding{.code = state.coding->code, .scale = fixed_scale(state, head)};
    const float scale = encode(rounding, values.subspan(head * size, size), entry + head * size);
    if (rounding.scale == 0) std::memcpy(entry + values.size() + head * sizeof(scale), &scale, sizeof(scale));
  }
}

Floats read_entry(const StateSpec& state, const std::uint8_t* entry) {
  if (!state.coding) return widen(entry, state.dtype, 0, 2 * state.shape.kv_width());
  Floats values(2 * state.shape.kv_width());
  for (std::size_t head = 0, size = state.shape.head_size; head < values.size() / size; ++head) {
    float scale = fixed_scale(state, head);
    if (scale == 0) std::memcpy(&scale, entry + values.size() + head * sizeof(scale), sizeof(scale));
    for (std::size_t i = head * size; i < (head + 1) * size; ++i)
      values[i] = value_of(state.coding->code, entry[i]) * scale;
  }
  return values;
}

Floats compute(const AppendKv& op, const Operands& operands, const Call& call) {
  for (int row = 0; row < call.sizes.rows; ++row) {
    Floats entry = operands.row(call, AppendKv::key, row);
    for (const float value : operands.row(call, AppendKv::value, row)) entry.push_back(value);
    write_entry(op.state, entry, entry_at(op.state, call, call.input<std::int32_t>(AppendKv::entries)[row]));
  }
  return operands.whole(call, AppendKv::query);
}

// `kv_column` is where the head's key starts in an entry.
void attend_head(const Attend& op, const float* query, std::span<const Floats> entries, std::int64_t kv_column,
                 float* out) {
  const AttentionShape& shape = op.state.shape;
  std::vector<double> scores, sums(shape.head_size);
  for (const Floats& entry : entries) scores.push_back(op.scale * dot(query, &entry[kv_column], shape.head_size));
  const double peak = std::ranges::max(scores);
  double total = 0;
  for (std::size_t token = 0; token < entries.size(); ++token) {
    const double weight = std::exp(scores[token] - peak);
    const float* value = &entries[token][shape.kv_width() + kv_column];
    total += weight;
    for (int i = 0; i < shape.head_size; ++i) sums[i] += weight * value[i];
  }
  for (int i = 0; i < shape.head_size; ++i) out[i] = static_cast<float>(sums[i] / total);
}

Floats compute(const Attend& op, const Operands& operands, const Call& call) {
  const AttentionShape& shape = op.state.shape;
  const auto first_seen = [&](int position) { return shape.window ? std::max(position + 1 - shape.window, 0) : 0; };
  const Floats queries = operands.whole(call, Attend::query);
  Floats y = operands.blank_output(call);
  for (const Span& span : std::span(call.step->spans(), call.step->span_count)) {
    std::vector<Floats> entries(span.position + span.rows);
    for (int token = first_seen(span.position); token < std::ssize(entries); ++token) {
      const std::int64_t page = call.step->pages()[span.first_page + token / kPageSize];
      entries[token] = read_entry(op.state, entry_at(op.state, call, page * kPageSize + token % kPageSize));
    }
    CpuDevice::of(call).pool().for_each(span.rows * shape.heads, [&](int item) {
      const int position = span.position + item / shape.heads, head = item % shape.heads;
      const std::int64_t at = span.first_row * shape.query_width() + std::int64_t{item} * shape.head_size;
      attend_head(op, &queries[at], {entries.data() + first_seen(position), entries.data() + position + 1},
                  std::int64_t{head / shape.group()} * shape.head_size, &y[at]);
    });
  }
  return y;
}

bool is_fused(const Node& node) {
  if (const auto* attend = node.as<Attend>()) return attend->rounding.has_value();
  if (node.as<Linear>()) {
    return has_epilogue(node) || node.has_input(Linear::squares) || node.has_input(Linear::next_gain) ||
           node.has_input(Linear::x_scales);
  }
  return node.as<AppendKv>() && (!node.has_input(AppendKv::key) || node.has_input(AppendKv::rotations) ||
                                 node.has_input(AppendKv::query_gain));
}

template <class Kind>
class PlainKernel final : public Kernel {
 public:
  PlainKernel(const Graph& graph, const Node& node) : op_(*node.as<Kind>()), operands_(graph, node) {}

  Constant constant(std::size_t input, const WeightPtr& weight) const override {
    return Kernel::constant(input, weight->format() ? dequantized(converted(weight, DType::f32)) : weight);
  }
  void launch(const Call& call) const override { operands_.write(call, compute(op_, operands_, call)); }

 private:
  Kind op_;
  Operands operands_;
};

template <class Kind>
std::unique_ptr<Kernel> make(const Graph& graph, const Node& node) {
  if (!node.as<Kind>() || is_fused(node)) return nullptr;
  return std::make_unique<PlainKernel<Kind>>(graph, node);
}

}  // namespace

const Target& target() {
  static constexpr Tactic kTactics[] = {
      {"expand", make_expand},
      {"rotations", make_rotations},
      {"plan_attention", make_plan_attention},
      {"select_outputs", make_select_outputs},
      {"sample", make_sample},
      {"insert_embeddings", make_insert_embeddings},
      {"reference_embed", make<Embed>},
      {"reference_linear", make<Linear>},
      {"reference_low_rank", make_reference_low_rank},
      {"reference_norm", make<Norm>},
      {"reference_activate", make<Activate>},
      {"reference_binary", make<Binary>},
      {"reference_round", make<Round>},
      {"reference_permute_columns", make<PermuteColumns>},
      {"reference_prescale", make<Prescale>},
      {"reference_rotate", make<Rotate>},
      {"reference_append_kv", make<AppendKv>},
      {"reference_attend", make<Attend>},
  };
  static constexpr Target kTarget{.name = "reference",
                                  .tactics = kTactics,
                                  .page_size = kPageSize,
                                  .float32_activations = true,
                                  .low_rank_layout = low_rank_layout};
  return kTarget;
}

}  // namespace bolide::cpu::reference
