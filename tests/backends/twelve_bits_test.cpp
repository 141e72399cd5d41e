// Packing bfloat16 weights into 12 bits changes no bit of any weight or result.
#include "core/twelve_bits.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "backends/cases.h"
#include "backends/devices.h"
#include "models/registry.h"
#include "ops/linear.h"
#include "ops/rows.h"
#include "support/random_weights.h"

namespace bolide::test {
namespace {

using RowEdit = std::function<void(std::span<float> values, int row)>;

constexpr int kTableRows = 648;

DType activations_of(const Device& device) { return device.target().float32_activations ? DType::f32 : DType::bf16; }

// Also packs the weights for which that would not pay.
Trace run_packed(Device& device, Graph graph, const Scenario& scenario) {
  for (Node& node : graph.nodes) {
    const auto force = [&]<class Kind>(const Kind* op, std::size_t input) {
      if (!op || twelve_bits_pay(*graph.value(node.input(input)).weight)) return;
      const auto forced = std::make_shared<Kind>(*op);
      forced->twelve_bits = true;
      node.op = forced;
    };
    force(node.as<Linear>(), Linear::weight);
    force(node.as<Embed>(), Embed::table);
  }
  return run(device, std::move(graph), scenario, {.compile = {.twelve_bit_weights = true}});
}

// The tokens from 0 to `count`, in order.
Scenario counting_to(int count, int rows_at_once) {
  Scenario scenario{.token = [](RowId row) { return row.position; }};
  for (int done = 0; done < count; done += rows_at_once)
    scenario.steps.push_back({{.rows = std::min(rows_at_once, count - done), .outputs = 0}});
  return scenario;
}

template <class Check>
void expect_of_each(const Trace& trace, const std::string& what, const Check& check) {
  for (const std::vector<Matrix>& results : trace.steps) {
    const Matrix& got = results.front();
    for (std::int64_t i = 0; i < std::ssize(got.values); ++i) {
      const std::int64_t token = got.rows[i / got.width].position, column = i % got.width;
      if (!check(token, column, got.values[i]))
        FAIL() << fmt::format("{}: token {}, column {}, among {} rows, gives {}; {}", what, token, column,
                              got.rows.size(), got.values[i], trace.tactics);
    }
  }
}

bool same_bits(float a, float b) { return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b); }

void expect_round_trip(Device& device, const WeightPtr& weight, std::initializer_list<int> row_counts) {
  const std::vector<float> values = values_of(weight);
  const int rows = static_cast<int>(weight->rows()), columns = static_cast<int>(weight->columns());
  RandomGraph table(DType::bf16, activations_of(device)), product = table;
  table.keep(table.embed(table.graph.constant(weight)));
  expect_of_each(
      run_packed(device, table.graph, counting_to(rows, 2048)), weight->name() + " as a table",
      [&](std::int64_t row, std::int64_t column, float got) { return same_bits(got, values[row * columns + column]); });

  std::vector<float> identity(std::int64_t{columns} * columns);
  for (std::int64_t i = 0; i < columns; ++i) identity[i * columns + i] = 1;
  const ValueId one_hot = product.embed(
      product.graph.constant(converted(weight_from("identity", {columns, columns}, identity), DType::bf16)));
  product.keep(product.logits(one_hot, product.graph.constant(weight)));
  // A sum drops the sign of a zero, and a CPU's bfloat16 dot product takes a subnormal number for zero.
  const bool may_flush = device.info().kind == "cpu";
  for (const int rows_at_once : row_counts) {
    expect_of_each(run_packed(device, product.graph, counting_to(columns, rows_at_once)),
                   weight->name() + " in a product", [&](std::int64_t column, std::int64_t row, float got) {
                     const float want = values[row * columns + column];
                     return got == want || (may_flush && got == 0 && std::fpclassify(want) == FP_SUBNORMAL);
                   });
  }
}

void expect_same_results(Device& device, const Graph& graph, const Scenario& scenario) {
  const Trace packed = run_packed(device, graph, scenario), plain = run(device, graph, scenario);
  for (std::size_t step = 0; step < plain.steps.size(); ++step) {
    for (std::size_t result = 0; result < plain.steps[step].size(); ++result) {
      const Matrix &got = packed.steps[step][result], &want = plain.steps[step][result];
      const std::int64_t i = std::ranges::mismatch(got.values, want.values, same_bits).in1 - got.values.begin();
      EXPECT_EQ(i, std::ssize(got.values))
          << fmt::format("{} among {} rows: row {}, column {} is {}, not {}; {}", got.name, got.rows.size(),
                         i / got.width, i % got.width, got.values[i], want.values[i], packed.tactics);
    }
  }
}

// Changes `count` values in every third run, at places that differ from run to run.
RowEdit in_some_runs(int count, const std::function<float(float)>& change) {
  return [=](std::span<float> values, int row) {
    Random random(row);
    for (std::size_t first = row % 3 * kTwelveBitRun; first < values.size(); first += 3 * kTwelveBitRun) {
      const std::size_t start = random.below(kTwelveBitRun), stride = 2 * random.below(kTwelveBitRun / 2) + 1;
      for (int i = 0; i < count; ++i) {
        const std::size_t at = first + (start + i * stride) % kTwelveBitRun;
        if (at < values.size()) values[at] = change(values[at]);
      }
    }
  };
}

std::vector<std::pair<std::string, RowEdit>> weight_kinds() {
  std::vector<std::pair<std::string, RowEdit>> kinds = {
      {"normal", nullptr},
      {"zeros", in_some_runs(2, [](float) { return 0.0f; })},
      {"negative_zeros", in_some_runs(2, [](float) { return -0.0f; })},
      {"subnormals", in_some_runs(2, [](float value) { return value * 0x1p-125f; })},
      {"window_edge", in_some_runs(9, [](float value) { return value * 0x1p-14f; })},
      {"odd_rows",
       [](std::span<float> values, int row) {
         constexpr float kFactors[] = {0x1p100f, 0, 0x1p-100f, 0x1p-120f, 0x1p-125f};
         if (row % 9 == 0)
           for (float& value : values) value *= kFactors[row / 9 % std::size(kFactors)];
       }},
      // It leaves out the rows that twelve_bits_pay() reads.
      {"sparse_region",
       [](std::span<float> values, int row) {
         constexpr int kSamples = 16;
         const int sample = row * kSamples / kTableRows;
         if (row < 100 || row > 500 || row == (2 * sample + 1) * kTableRows / (2 * kSamples)) return;
         Random random(row);
         for (float& value : values) value = random.below(10) ? 0 : value;
       }},
  };
  for (const int count : {1, 2, 3, 100}) {
    kinds.emplace_back(fmt::format("small_outliers{}", count),
                       in_some_runs(count, [](float value) { return value * 0x1p-30f; }));
    kinds.emplace_back(fmt::format("large_outliers{}", count),
                       in_some_runs(count, [](float value) { return value * 0x1p30f; }));
  }
  return kinds;
}

void check_kind(Device& device, const std::string& kind, const RowEdit& edit, int depth) {
  RandomGraph g(DType::bf16, activations_of(device));
  const ValueId x = g.input(depth);
  g.edit_row = edit;
  const ValueId matrix = g.matrix(kTableRows, depth);
  const WeightPtr weight = g.graph.value(matrix).weight;
  if (depth % kTwelveBitRun == 0 && (kind == "normal" || kind == "sparse_region")) {
    EXPECT_TRUE(twelve_bits_pay(*weight));
  }
  if (depth < 1000) expect_round_trip(device, weight, {7, 1000});
  g.keep(g.logits(x, matrix));
  expect_same_results(device, g.graph, row_sweep(device.info().kind != "cpu"));
}

// Every epilogue, and a tied table.
void check_models(Device& device) {
  for (const AttentionOptions& layer : {AttentionOptions{.shape = {4, 2, 64, 0}, .rotate = true},
                                        AttentionOptions{.shape = {2, 2, 64, 0}, .bias = true}}) {
    RandomGraph g(DType::bf16, activations_of(device));
    g.edit_row = in_some_runs(2, [](float value) { return value * 0x1p-30f; });
    g.keep(g.model(256, 1, layer));
    expect_same_results(device, g.graph, mixed_steps(12));
  }
}

void check_checkpoint(Device& device) {
  const char* folder = std::getenv("BOLIDE_TEST_CHECKPOINT");
  if (!folder) GTEST_SKIP() << "BOLIDE_TEST_CHECKPOINT does not name the folder of a bfloat16 model";
  const Graph graph = build_model(Checkpoint::open(folder), {DType::bf16, device.target().float32_activations}).graph;
  int matrices = 0;
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_count()); ++id) {
    const WeightPtr& weight = graph.value(id).weight;
    if (!weight || weight->shape().size() != 2) continue;
    expect_round_trip(device, weight, {256});
    ++matrices;
  }
  fmt::print("{} matrices came back\n", matrices);
}

[[maybe_unused]] const bool twelve_bits_registered = [] {
  std::vector<std::string> devices = {"cuda"};
  for (const std::string& name : cpu_devices()) devices.push_back(name);
  for (const auto& [kind, edit] : weight_kinds()) {
    for (const int depth : {256, 576, 200, 4096}) {
      for (const std::string& device : devices) {
        const bool thorough = device == "cuda" || kind == "sparse_region";
        if (depth == 4096 ? device != "cuda" || (edit && kind != "sparse_region" && kind != "small_outliers3")
                          : depth != 256 && !thorough)
          continue;
        register_test(fmt::format("twelve_bits_{}_in{}", kind, depth), "bf16_" + device, device,
                      std::bind(check_kind, std::placeholders::_1, kind, edit, depth));
      }
    }
  }
  for (const std::string& device : devices) register_test("twelve_bits_models", "bf16_" + device, device, check_models);
  for (const std::string& device : {devices.front(), devices.back()}) {
    register_test("twelve_bits_checkpoint", device == "cuda" ? "bf16_cuda" : "bf16_cpu", device, check_checkpoint);
  }
  return true;
}();

}  // namespace
}  // namespace bolide::test
