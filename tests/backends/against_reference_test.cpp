// Holds every back end against the reference in float32. Tests are named CASE.DTYPE_DEVICE, so that
// --gtest_filter='linear_gate*.bf16_cuda' picks by all three.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backends/cases.h"
#include "backends/devices.h"
#include "support/compare.h"

namespace bolide::test {
namespace {

Graph graph_of(const Case& test, DType weights, DType activations) {
  RandomGraph builder(weights, activations);
  test.build(builder);
  return std::move(builder.graph);
}

// The reference's results for one case, which the devices that take it in turn share.
class Oracle {
 public:
  Oracle(const Case& test, DType dtype) : test_(test), dtype_(dtype) {
    const Scenario each_token{.steps = {{{.rows = RandomGraph::kVocabulary, .outputs = RandomGraph::kVocabulary}}},
                              .token = [](RowId row) { return row.position % RandomGraph::kVocabulary; }};
    trace_ = run(device_named("reference"), graph_of(test, dtype, DType::f32),
                 test.by_token ? each_token : test.scenario, {.page_seed = 2, .use_newest_tokens = false});
  }

  bool is_for(const Case& test, DType dtype) const { return &test == &test_ && dtype == dtype_; }

  Matrix wanted(std::size_t step, std::size_t result, const std::vector<RowId>& rows) const {
    if (!test_.by_token) return trace_.steps[step][result];
    const Matrix& tokens = trace_.steps.front()[result];
    Matrix matrix{.width = tokens.width};
    for (const RowId row : rows) {
      const auto first = tokens.values.begin() + test_.scenario.token(row) * tokens.width;
      matrix.values.insert(matrix.values.end(), first, first + tokens.width);
    }
    return matrix;
  }

 private:
  const Case& test_;
  DType dtype_;
  Trace trace_;
};

// The share of values that flip is their error over the step. A few flip however exact they are: the scale of int8
// puts a negative peak right between two codes.
Slack slack_for(const Flips& flips, DType dtype) {
  const double typical = 0.5 * std::sqrt(flips.step * flips.inexactness * roundoff_of(dtype)) + flips.step / 32;
  return {.worst = flips.step + 8 * typical, .typical = typical};
}

// A rounding to E4M3 errs by 2.6% in the root mean square. Two of them fall on each weight.
Slack slack_for(const Case& test, const std::vector<Chunk>& step, DType dtype) {
  const Slack slack = slack_for(test.flips, dtype);
  const bool is_wide = test.deterministic || !test.scenario.forks.empty() ||
                       std::ranges::any_of(step, [](const Chunk& chunk) { return chunk.rows > 1; });
  return test.fp8_products && is_wide ? Slack{slack.worst + 0.3, slack.typical + 0.02} : slack;
}

void check(const Case& test, DType dtype, Device& device, DType activations, const Oracle& oracle) {
  constexpr int kMostReports = 2;
  Graph graph = graph_of(test, dtype, activations);
  RunOptions options{.deterministic = test.deterministic};
  for (const StateSpec& state : states_of(graph)) {
    options.first_page = divide_up(test.skipped_elements, 2 * state.shape.kv_width() * device.target().page_size);
  }
  const Trace trace = run(device, std::move(graph), test.scenario, options);

  std::string failed, passed, reports;
  int report_count = 0;
  for (std::size_t step = 0; step < trace.steps.size(); ++step) {
    for (std::size_t result = 0; result < trace.steps[step].size(); ++result) {
      const Matrix& got = trace.steps[step][result];
      const std::string report =
          mismatch(got, oracle.wanted(step, result, got.rows), test.amplification * roundoff_of(dtype),
                   slack_for(test, test.scenario.steps[step], dtype));
      (report.empty() ? passed : failed) += fmt::format(" {}", got.rows.size());
      if (!report.empty() && ++report_count <= kMostReports) {
        reports += fmt::format("\n  step {} ({} spans): {}", step, test.scenario.steps[step].size(), report);
      }
    }
  }
  if (report_count > 0) {
    ADD_FAILURE() << fmt::format("{} in {}\n  tactics: {}\n  wrong at row counts:{}\n  right at row counts:{}{}",
                                 test.name, name_of(dtype), trace.tactics, failed, passed, reports);
  }
}

void register_cases(Processor processor) {
  const auto oracle = std::make_shared<std::optional<Oracle>>();
  for (const auto make_cases : {row_cases, attention_cases, quantized_cases, rounded_cases}) {
    for (Case& made : make_cases(processor)) {
      const auto test = std::make_shared<const Case>(std::move(made));
      std::vector<std::string> devices = {processor == Processor::gpu ? "cuda" : "reference"};
      if (processor == Processor::cpu) {
        for (const std::string& name : cpu_devices(test->name.starts_with("rounded_int8_rows")))
          devices.push_back(name);
      }
      for (const auto& [label, dtype] : kFloatTypes) {
        for (const std::string& name : devices) {
          // With every value rounded to 16 bits, the reference shows that the tolerances are fair to a GPU.
          const bool narrow = name == "reference";
          if (narrow && dtype != DType::bf16) continue;
          register_test(test->name, fmt::format("{}_{}", label, name), name, [=, dtype = dtype](Device& device) {
            if (!*oracle || !(*oracle)->is_for(*test, dtype)) oracle->emplace(*test, dtype);
            check(*test, dtype, device, device.target().float32_activations && !narrow ? DType::f32 : dtype, **oracle);
          });
        }
      }
    }
  }
}

[[maybe_unused]] const bool against_reference_registered = [] {
  register_cases(Processor::cpu);
  register_cases(Processor::gpu);
  return true;
}();

}  // namespace
}  // namespace bolide::test
