#include "backends/cpu/step_tactics.h"

#include <cmath>
#include <cstring>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/kernel.h"
#include "decoding/serial_team.h"
#include "ops/answer.h"
#include "ops/attention.h"
#include "ops/rotary.h"
#include "ops/rows.h"

namespace bolide::cpu {

std::unique_ptr<Kernel> make_expand(const Graph&, const Node& node) {
  if (!node.as<Expand>()) return nullptr;
  return kernel_from([](const Call& call) {
    for (int row = 0; row < call.sizes.rows; ++row) {
      const ExpandedRow expanded = expand_row(*call.step, row, kPageSize, call.newest_tokens);
      call.output<std::int32_t>(Expand::tokens)[row] = expanded.token;
      call.output<std::int32_t>(Expand::positions)[row] = expanded.position;
      call.output<std::int32_t>(Expand::entries)[row] = expanded.entry;
    }
  });
}

std::unique_ptr<Kernel> make_rotations(const Graph& graph, const Node& node) {
  const auto* op = node.as<Rotations>();
  if (!op) return nullptr;
  const int pairs = static_cast<int>(graph.type(node.input(0)).width());
  return kernel_from([scaling = op->scaling, pairs](const Call& call) {
    CpuDevice::of(call).pool().for_each(call.sizes.rows, [&](int row) {
      const Span& span = call.step->span_of(row);
      const int position = span.position + row - span.first_row;
      float* out = call.output<float>() + std::int64_t{row} * 2 * pairs;
      for (int pair = 0; pair < pairs; ++pair) {
        const float angle =
            rotary_angle(scaling, call.input<float>(0)[pair], pair, pairs, position, span.prompt_length, span.dropped);
        out[pair] = scaling.amplitude * std::cos(angle);
        out[pairs + pair] = scaling.amplitude * std::sin(angle);
      }
    });
  });
}

std::unique_ptr<Kernel> make_plan_attention(const Graph&, const Node& node) {
  return node.as<PlanAttention>() ? kernel_from([](const Call&) {}) : nullptr;
}

std::unique_ptr<Kernel> make_select_outputs(const Graph& graph, const Node& node) {
  if (!node.as<SelectOutputs>()) return nullptr;
  return kernel_from([row_bytes = graph.type(node.input(0)).bytes({.rows = 1})](const Call& call) {
    for (int i = 0; i < call.sizes.outputs; ++i) {
      std::memcpy(call.output<std::byte>() + i * row_bytes,
                  call.input<std::byte>(0) + call.step->choices()[i].row * row_bytes, row_bytes);
    }
  });
}

std::unique_ptr<Kernel> make_sample(const Graph& graph, const Node& node) {
  if (!node.as<Sample>()) return nullptr;
  return kernel_from([vocabulary = static_cast<int>(graph.type(node.input(0)).width())](const Call& call) {
    CpuDevice::of(call).pool().for_each(call.sizes.outputs, [&](std::int64_t i) {
      SerialTeam team(vocabulary);
      answer_choice(team, *call.step, static_cast<int>(i), call.input<float>(0), vocabulary, call.newest_tokens,
                    call.chosen);
    });
  });
}

}  // namespace bolide::cpu
