// MoveSinks on the pages of kv_page.h.
#include <span>

#include "backends/cpu/kernel.h"
#include "backends/cpu/simd/kv_page.h"
#include "backends/cpu/simd/tactics.h"
#include "ops/sink_move.h"
#include "ops/sinks.h"

namespace bolide::cpu::simd {
namespace {

struct HeadInPanels {
  std::byte* element(int entry, bool is_value, int dimension) const {
    const int size = size_of(page.dtype), unit = unit_bytes(page.dtype), per_unit = unit / size;
    const int token = entry % kPageSize, depth = is_value ? token : dimension, column = is_value ? dimension : token;
    return cache + (is_value ? page.values(entry / kPageSize, head) : page.keys(entry / kPageSize, head)) +
           (depth / per_unit * (is_value ? page.value_stride : step_bytes(page.dtype)) + column * unit +
            depth % per_unit * size);
  }

  float load(int entry, bool is_value, int dimension) const {
    const std::byte* source = element(entry, is_value, dimension);
    if (state.coding) return value_of(state.coding->code, static_cast<std::uint8_t>(*source));
    float x = 0;
    convert(source, state.dtype, &x, DType::f32, 1);
    return x;
  }

  void store(int entry, bool is_value, int dimension, float x) const {
    std::byte* target = element(entry, is_value, dimension);
    if (!state.coding) return convert(&x, DType::f32, target, state.dtype, 1);
    *target = std::byte{code_of(state.coding->code, x)};
  }

  float* own_scale(int entry, bool is_value) const {
    if (!page.has_scales) return nullptr;
    const int index = entry / kPageSize;
    return reinterpret_cast<float*>(cache +
                                    (is_value ? page.value_scales(index, head) : page.key_scales(index, head))) +
           entry % kPageSize;
  }

  const StateSpec& state;
  KvPage page;
  std::byte* cache;
  int head;
};

}  // namespace

std::unique_ptr<Kernel> make_move_sinks(const Graph&, const Node& node) {
  const auto* op = node.as<MoveSinks>();
  if (!op || !KvPage::suits(op->state)) return nullptr;
  return kernel_from([state = op->state](const Call& call) {
    const int heads = state.shape.kv_heads, pairs = state.shape.head_size / 2;
    for (const Span& span : std::span(call.step->spans(), call.step->span_count)) {
      if (span.moved_sinks == 0) continue;
      CpuDevice::of(call).pool().for_each(heads, [&](int head) {
        const HeadInPanels cache{state, KvPage(state), static_cast<std::byte*>(call.states[state.index]), head};
        for (int place = 0; place < round_up(span.moved_sinks, kPageSize); ++place) {
          const EntryMove move(*call.step, span, place, kPageSize);
          for (int pair = 0; pair < pairs; ++pair) move_pair(cache, move, call.input<float>(0), pair, pairs);
        }
      });
    }
  });
}

}  // namespace bolide::cpu::simd
