// On the CPU, and on a GPU if asked, a row's bits depend on its sequence alone:
// not on the batch, the chunks, the pages or the threads.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>

#include "backends/cpu/cpu_backend.h"
#include "backends/devices.h"
#include "support/random_graph.h"
#include "support/scenario.h"

namespace bolide::test {
namespace {

// The longest spans three segments of attention and two bands of a product.
const std::vector<int> kCpuLengths = {531, 70, 33, 1}, kGpuLengths = {2300, 1030, 70, 33, 1};

// Every row is an output. `rows(sequence)` is the most that a sequence adds in a step.
Scenario chunked(const std::vector<int>& lengths, const std::function<int(int)>& rows) {
  Scenario scenario;
  for (std::vector<int> left = lengths; left != std::vector<int>(left.size());) {
    std::vector<Chunk> step;
    for (int sequence = 0; sequence < std::ssize(left); ++sequence) {
      const int count = std::min(left[sequence], rows(sequence));
      if (count > 0) step.push_back({sequence, count, count});
      left[sequence] -= count;
    }
    if (!step.empty()) scenario.steps.push_back(step);
  }
  return scenario;
}

std::map<RowId, std::vector<float>> rows_of(const Trace& trace) {
  std::map<RowId, std::vector<float>> rows;
  for (const std::vector<Matrix>& results : trace.steps) {
    const Matrix& logits = results.front();
    for (std::size_t i = 0; i < logits.rows.size(); ++i) {
      rows[logits.rows[i]].assign(&logits.values[i * logits.width], logits.values.data() + (i + 1) * logits.width);
    }
  }
  return rows;
}

struct Variant {
  const char* name;
  AttentionOptions layer;
  std::vector<Format> formats;
  std::optional<Rounding> rounding;
};

// `run_on` gets a number of threads, which it may ignore.
using RunOn = std::function<Trace(int threads, const Scenario&, const RunOptions&)>;

void check_invariance(const std::vector<int>& lengths, const RunOn& run_on) {
  std::uint64_t page_seed = 0;
  const auto logits = [&](int threads, const Scenario& scenario) {
    return rows_of(run_on(threads, scenario, {.page_seed = ++page_seed, .deterministic = true}));
  };

  Random random(1);
  Scenario alone;
  for (int sequence = 0; sequence < std::ssize(lengths); ++sequence) {
    alone.steps.push_back({{sequence, lengths[sequence], lengths[sequence]}});
  }
  const auto wanted = logits(1, alone);
  const std::tuple<const char*, int, Scenario> others[] = {
      {"in one step", 3, chunked(lengths, [](int) { return 10000; })},
      {"decoded", 2, chunked(lengths, [](int) { return 1; })},
      {"in random chunks", 5,
       chunked(lengths, [&](int) { return random.below(2) ? random.below(3) : random.below(60); })},
  };
  for (const auto& [name, threads, scenario] : others) {
    const auto found = logits(threads, scenario);
    ASSERT_EQ(found.size(), wanted.size());
    for (const auto& [row, values] : wanted) {
      // Comparing floats, not bytes, also rules out NaN.
      ASSERT_TRUE(found.at(row) == values)
          << fmt::format("{}: sequence {}, position {}", name, row.sequence, row.position);
    }
  }
}

void check_cpu(cpu::InstructionSet set, DType dtype, const Variant& variant) {
  const AttentionOptions& layer = variant.layer;
  RandomGraph builder(dtype, DType::f32);
  builder.formats = variant.formats;
  builder.rounding = variant.rounding;
  // The hidden layers are deeper than one block of a product.
  builder.keep(builder.model(layer.rotate ? 173 : 40, layer.rotate ? 1 : 2, layer));
  check_invariance(kCpuLengths, [&](int threads, const Scenario& scenario, const RunOptions& options) {
    return run(*cpu::open_device({.threads = threads, .instruction_set = set}), builder.graph, scenario, options);
  });
}

// Attention and a norm, without the products around them. The engine's tests take whole models.
void check_gpu_attention(DType dtype, AttentionShape shape, std::optional<CacheCoding> coding, Device& device) {
  RandomGraph g(dtype, dtype);
  const auto input = [&](std::int64_t width) { return g.input(static_cast<int>(width)); };
  const ValueId query = input(shape.query_width()), key = input(shape.kv_width()), value = input(shape.kv_width());
  g.keep(g.norm(Norm::rms, g.attend(query, key, value, {.shape = shape, .coding = coding}, 0.2f)));
  check_invariance(kGpuLengths, [&](int, const Scenario& scenario, const RunOptions& options) {
    return run(device, g.graph, scenario, options);
  });
}

[[maybe_unused]] const bool invariance_registered = [] {
  const std::pair<const char*, std::optional<CacheCoding>> caches[] = {
      {"floats", std::nullopt}, {"fp8", CacheCoding{Code::fp8, 0.03f, 0.02f}}, {"int8", CacheCoding{Code::int8}}};
  for (const auto& [cache, coding] : caches) {
    for (const auto& [dtype, shape] : {std::pair{DType::bf16, AttentionShape{4, 1, 128, 0}},
                                       {DType::f16, {10, 2, 64, 1100}},
                                       {DType::bf16, {2, 1, 80, 100}}}) {
      register_test(fmt::format("same_bits_attention_size{}_{}", shape.head_size, cache),
                    dtype == DType::bf16 ? "bf16_cuda" : "f16_cuda", "cuda",
                    std::bind_front(check_gpu_attention, dtype, shape, coding));
    }
  }

  const Variant variants[] = {
      {"gpt2", {.shape = {2, 2, 20, 0}, .bias = true}},
      {"windowed", {.shape = {5, 1, 48, 100}, .rotate = true, .head_norms = true}},
      {"quantized",
       {.shape = {2, 1, 32, 0}, .rotate = true, .coding = CacheCoding{Code::fp8, 0.03f, 0.02f}},
       {{Code::fp8, 0},
        {Code::int5, 32, true},
        {Code::fp4, 16},
        {Code::int8, 37},
        {Code::int4, 128, true},
        {Code::int6, 16}}},
      {"rounded",
       {.shape = {2, 2, 20, 0}, .bias = true, .coding = CacheCoding{Code::int8}},
       {{Code::int8, 0}, {Code::int4, 32, true}},
       Rounding{Code::int8}},
  };
  for (const Variant& variant : variants) {
    for (const auto& [label, dtype] : kFloatTypes) {
      for (const cpu::InstructionSet set : cpu::instruction_sets()) {
        const std::string device(name_of(set));
        if (variant.rounding ? dtype != DType::bf16 : device.ends_with("vnni")) continue;
        register_test(fmt::format("same_bits_{}", variant.name), fmt::format("{}_{}", label, device), device,
                      std::bind(check_cpu, set, dtype, variant));
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace bolide::test
