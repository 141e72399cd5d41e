// AppendKv, with the norms and the rotation that may be fused into it.
#include <algorithm>

#include "backends/cpu/simd/kv_page.h"
#include "backends/cpu/simd/tactics.h"

namespace bolide::cpu::simd {
namespace {

class AppendKvKernel final : public Kernel {
 public:
  explicit AppendKvKernel(const AppendKv& op) : state_(op.state), page_(op.state), epsilon_(op.epsilon) {}

  void launch(const Call& call) const override {
    const std::int64_t grain = kGrainElements / (state_.shape.query_width() + 2 * state_.shape.kv_width());
    CpuDevice::of(call).pool().for_ranges(call.sizes.rows, grain, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t row = first; row < end; ++row) {
        for (int head = 0; head < state_.shape.kv_heads; ++head) append(call, row, head);
      }
    });
  }

 private:
  void append(const Call& call, std::int64_t row, int head) const {
    const AttentionShape& shape = state_.shape;
    const int size = shape.head_size;
    const bool merged = !call.input(AppendKv::key);
    const float* query =
        call.input<float>(AppendKv::query) + row * (shape.query_width() + (merged ? 2 * shape.kv_width() : 0));
    const float* key = merged ? query + shape.query_width() : call.input<float>(AppendKv::key) + row * shape.kv_width();
    const float* value = merged ? key + shape.kv_width() : call.input<float>(AppendKv::value) + row * shape.kv_width();

    for (int column = head * shape.group() * size; column < (head + 1) * shape.group() * size; column += size) {
      prepare(call, row, query + column, AppendKv::query_gain,
              call.output<float>() + row * shape.query_width() + column);
    }

    const std::int32_t* entry = call.input<std::int32_t>(AppendKv::entries) + row;
    const int page = *entry / kPageSize, token = *entry % kPageSize;
    auto* const cache = static_cast<std::byte*>(call.states[state_.index]);
    float prepared[KvPage::kMaxHeadSize];
    std::byte narrow[sizeof(prepared)];
    prepare(call, row, key + head * size, AppendKv::key_gain, prepared);
    const CacheCoding coding = state_.coding.value_or(CacheCoding{});
    const auto make_narrow = [&](const float* x, float fixed_scale, std::int64_t scales) {
      if (!state_.coding) return convert(x, DType::f32, narrow, state_.dtype, size);
      const float scale = CpuDevice::of(call).routines().round(
          {.x = x, .count = size, .code = coding.code, .scale = page_.has_scales ? 0 : fixed_scale, .codes = narrow});
      if (page_.has_scales) reinterpret_cast<float*>(cache + scales)[token] = scale;
    };
    make_narrow(prepared, coding.key_scale, page_.key_scales(page, head));
    write_column(cache + page_.keys(page, head), token, narrow, page_.dtype, size);

    const int element = size_of(page_.dtype), unit = unit_bytes(page_.dtype), per_unit = unit / element;
    std::byte* const values =
        cache + page_.values(page, head) + token / per_unit * page_.value_stride + token % per_unit * element;
    make_narrow(value + head * size, coding.value_scale, page_.value_scales(page, head));
    copy_strided(values, unit, narrow, element, element, size);
    // Attention reads whole units, and a weight of zero would not hide a NaN that was left in the other half.
    const bool next_is_written = row + 1 < call.sizes.rows && entry[1] == *entry + 1;
    if ((token + 1) % per_unit != 0 && !next_is_written) {
      constexpr std::byte kZero[sizeof(float)] = {};
      copy_strided(values + element, unit, kZero, 0, element, size);
    }
  }

  // Normalizes and rotates one head, as far as the node asks for either.
  void prepare(const Call& call, std::int64_t row, const float* x, AppendKv::Input gain, float* y) const {
    const Routines& routines = CpuDevice::of(call).routines();
    const int size = state_.shape.head_size;
    if (call.input(gain)) {
      routines.normalize({.x = x, .gain = call.input<float>(gain), .y = y, .width = size, .epsilon = epsilon_});
      x = y;
    }
    if (const auto* rotations = call.input<float>(AppendKv::rotations)) {
      routines.rotate(x, rotations + row * size, y, size / 2);
    } else if (x != y) {
      std::copy_n(x, size, y);
    }
  }

  StateSpec state_;
  KvPage page_;
  float epsilon_;
};

}  // namespace

std::unique_ptr<Kernel> make_append_kv(const Graph&, const Node& node) {
  const auto* op = node.as<AppendKv>();
  return op && KvPage::suits(op->state) ? std::make_unique<AppendKvKernel>(*op) : nullptr;
}

}  // namespace bolide::cpu::simd
