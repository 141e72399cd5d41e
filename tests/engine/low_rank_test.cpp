// Each back end's LowRank kernel, on packed adapters, against sums in double.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backends/devices.h"
#include "compiler/compile.h"
#include "engine/adapters/memory.h"
#include "runtime/runner.h"
#include "support/compare.h"
#include "support/random_graph.h"
#include "support/random_weights.h"

namespace bolide::test {
namespace {

struct LowRankCase {
  const char* name;
  int depth;
  std::vector<int> features;            // Of each part.
  std::vector<std::vector<int>> ranks;  // For each adapter, of each part.
  bool on_outputs = false;
};

// The program's results are the input of its one Linear, and that Linear's addend.
Program program_of(const LowRankCase& test, DType dtype, const Target& target) {
  RandomGraph builder(dtype, target.float32_activations ? DType::f32 : dtype);
  const ValueId rows = builder.input(test.depth), x = test.on_outputs ? builder.outputs_of(rows) : rows;
  Linear op(builder.graph.type(x).dtype);
  int features = 0;
  for (const int count : test.features) {
    op.origin.parts.push_back({std::to_string(op.origin.parts.size()), 0, count});
    features += count;
  }
  const ValueId weight = builder.graph.constant(join_rows(
      "zeros", {{builder.graph.value(builder.matrix(1, test.depth)).weight, 0, 1}, {nullptr, 0, features - 1}}));
  builder.graph.results = {x, builder.graph.add(op, {x, weight}, "y").front()};
  Program program =
      compile(builder.graph, target, {.rows = 300, .outputs = 300, .spans = 16, .pages = 512, .adapters = true});
  program.results.back() = program.launches.back().inputs[Linear::addend];
  return program;
}

PeftAdapter adapter_of(const LowRankCase& test, const std::vector<int>& ranks, DType dtype, Random& random) {
  const auto matrix = [&](int rows, int columns) {
    const auto values = random.normals(std::int64_t{rows} * columns, 1 / std::sqrt(static_cast<float>(columns)));
    return converted(weight_from("matrix", {rows, columns}, values), dtype);
  };
  PeftAdapter adapter;
  for (std::size_t part = 0; part < ranks.size(); ++part) {
    if (ranks[part] == 0) continue;
    adapter.updates[std::to_string(part)] = {matrix(ranks[part], test.depth), matrix(test.features[part], ranks[part]),
                                             2};
  }
  return adapter;
}

std::vector<double> product(const std::vector<float>& matrix, const std::vector<double>& x) {
  std::vector<double> y(matrix.size() / x.size());
  for (std::size_t i = 0; i < matrix.size(); ++i) y[i / x.size()] += matrix[i] * x[i % x.size()];
  return y;
}

std::vector<float> expected_row(const LowRankCase& test, const PeftAdapter& adapter, std::span<const float> x) {
  std::vector<float> y;
  for (std::size_t part = 0; part < test.features.size(); ++part) {
    std::vector<double> sums(test.features[part]);
    if (const auto found = adapter.updates.find(std::to_string(part)); found != adapter.updates.end()) {
      sums = product(values_of(found->second.up), product(values_of(found->second.down), {x.begin(), x.end()}));
    }
    for (const double sum : sums) y.push_back(static_cast<float>(2 * sum));
  }
  return y;
}

// A row is one of a few tokens under one of the adapters. It must be right when first seen, and then keep its bits.
void check_low_rank(const LowRankCase& test, DType dtype, Device& device) {
  constexpr int kTokens = 2;
  constexpr std::int64_t kMemory = 32 << 20;
  Runner runner(device, program_of(test, dtype, device.target()), 1);
  const AdapterPacker packer(runner.program(), device.target(), kMemory);
  AdapterMemory memory(device, kMemory);
  Random random(1);
  std::vector<PeftAdapter> adapters(1);
  std::vector<std::shared_ptr<const DeviceAdapter>> placed(1);
  for (const std::vector<int>& ranks : test.ranks) {
    placed.push_back(memory.place(packer.pack(adapters.emplace_back(adapter_of(test, ranks, dtype, random)))));
  }

  std::map<std::pair<int, int>, std::vector<float>> seen;
  for (const std::vector<int>& lengths :
       std::vector<std::vector<int>>{{1}, {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, {16, 17, 8, 9, 1, 30}, {3, 260, 1, 2}}) {
    StepPlan plan{.read_results = true};
    std::vector<std::pair<int, int>> rows;
    for (const int length : lengths) {
      const int span = static_cast<int>(plan.spans.size()), adapter = (span + 1) % static_cast<int>(placed.size());
      std::vector<std::int32_t> tokens(length);
      std::ranges::generate(tokens, [&] { return random.below(kTokens); });
      const int first_row = plan.add({.slot = span}, tokens, std::vector<std::int32_t>(32));
      if (adapter > 0) plan.adapters.push_back({span, placed[adapter].get()});
      for (int row = test.on_outputs ? length / 2 : 0; row < length; ++row) {
        plan.choices.push_back({.row = first_row + row});
        rows.emplace_back(adapter, tokens[row]);
      }
    }
    runner.submit(plan);
    const StepOutcome outcome = runner.wait();
    const auto row_of = [&](int result, std::size_t row) {
      const Type& type = runner.program().graph.type(runner.program().graph.results[result]);
      std::vector<float> values(type.width());
      convert(&outcome.results[result][row * values.size() * size_of(type.dtype)], type.dtype, values.data(),
              DType::f32, type.width());
      return values;
    };
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const auto [first, is_new] = seen.try_emplace(rows[row], row_of(1, row));
      ASSERT_TRUE(first->second == row_of(1, row)) << "row " << row << " of " << rows.size();
      if (!is_new) continue;
      const Matrix got{.width = std::ssize(first->second), .rows = {{}}, .values = first->second};
      const Matrix wanted{.width = got.width, .values = expected_row(test, adapters[rows[row].first], row_of(0, row))};
      if (rows[row].first == 0) {
        ASSERT_TRUE(got.values == wanted.values) << "row " << row << " of " << rows.size();
      } else {
        ASSERT_EQ(mismatch(got, wanted, 8 * roundoff_of(dtype)), "") << "row " << row << " of " << rows.size();
      }
    }
  }
}

[[maybe_unused]] const bool low_rank_registered = [] {
  const LowRankCase cases[] = {
      {"small", 72, {40, 24, 8}, {{16, 16, 16}, {8, 0, 3}, {0, 33, 0}, {0, 0, 64}}},
      {"odd", 35, {21, 46}, {{5, 17}, {0, 16}}},
      {"head", 136, {4523}, {{16}, {48}}, true},
      {"highest_ranks", 264, {96, 32, 64}, {{256, 256, 256}, {256, 1, 130}}},
      {"large", 4096, {4096, 1024, 1024}, {{16, 16, 16}, {32, 0, 16}}},
      {"deep", 14336, {512}, {{16}}},
  };
  for (const LowRankCase& test : cases) {
    std::vector<std::string> devices = {"cuda", cpu_devices().back()};
    if (test.depth < 100) devices.insert(devices.end(), {"reference", "portable"});
    for (const std::string& name : std::set(devices.begin(), devices.end())) {
      for (const auto& [label, dtype] : kFloatTypes) {
        register_test(std::string("low_rank_") + test.name, label + ("_" + name), name,
                      [test, dtype = dtype](Device& device) { check_low_rank(test, dtype, device); });
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace bolide::test
