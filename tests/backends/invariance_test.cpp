// On the CPU, a row's bits depend on its sequence alone: not on the batch, the chunks, the pages or the threads.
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
const std::vector<int> kLengths = {531, 70, 33, 1};

// Every row is an output. `rows(sequence)` is the most that a sequence adds in a step.
Scenario chunked(const std::function<int(int)>& rows) {
  Scenario scenario;
  for (std::vector<int> left = kLengths; left != std::vector<int>(left.size());) {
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

void check_invariance(cpu::InstructionSet set, DType dtype, const Variant& variant) {
  const AttentionOptions& layer = variant.layer;
  RandomGraph builder(dtype, DType::f32);
  builder.formats = variant.formats;
  builder.rounding = variant.rounding;
  // The hidden layers are deeper than one block of a product.
  builder.keep(builder.model(layer.rotate ? 173 : 40, layer.rotate ? 1 : 2, layer));
  std::uint64_t page_seed = 0;
  const auto logits = [&](int threads, const Scenario& scenario) {
    const auto device = cpu::open_device({.threads = threads, .instruction_set = set});
    return rows_of(run(*device, builder.graph, scenario, {.page_seed = ++page_seed}));
  };

  Random random(1);
  Scenario alone;
  for (int sequence = 0; sequence < std::ssize(kLengths); ++sequence) {
    alone.steps.push_back({{sequence, kLengths[sequence], kLengths[sequence]}});
  }
  const auto wanted = logits(1, alone);
  const std::tuple<const char*, int, Scenario> others[] = {
      {"in one step", 3, chunked([](int) { return 1000; })},
      {"decoded", 2, chunked([](int) { return 1; })},
      {"in random chunks", 5, chunked([&](int) { return random.below(2) ? random.below(3) : random.below(60); })},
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

[[maybe_unused]] const bool invariance_registered = [] {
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
                      std::bind(check_invariance, set, dtype, variant));
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace bolide::test
