#include "support/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/passes.h"

namespace bolide::test {

double roundoff_of(DType dtype) { return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::f16 ? 0x1p-11 : 0x1p-18; }

std::string mismatch(const Matrix& got, const Matrix& want, double tolerance, Slack slack) {
  constexpr int kExamples = 6;
  constexpr double kTypicalShare = 0.125;
  const double worst_limit = tolerance + slack.worst, typical_limit = kTypicalShare * tolerance + slack.typical;
  if (got.width != want.width || got.values.size() != want.values.size()) return got.name + " has the wrong shape";

  std::string examples;
  std::int64_t bad = 0, not_finite = 0, bad_rows = 0, first_column = got.width, last_column = 0, last_row = 0;
  double worst = 0, squares = 0;
  for (std::int64_t row = 0; row < std::ssize(got.rows); ++row) {
    const float *found = &got.values[row * got.width], *wanted = &want.values[row * got.width];
    double row_size = std::numeric_limits<float>::min();
    for (std::int64_t column = 0; column < got.width; ++column) row_size += double{wanted[column]} * wanted[column];
    row_size = std::sqrt(row_size / static_cast<double>(got.width));
    const std::int64_t bad_before = bad;
    for (std::int64_t column = 0; column < got.width; ++column) {
      const double error = std::abs(found[column] - wanted[column]) / (std::abs(wanted[column]) + row_size);
      if (std::isfinite(error)) {
        worst = std::max(worst, error);
        squares += error * error;
        if (error <= worst_limit) continue;
      } else {
        ++not_finite;
      }
      first_column = std::min(first_column, column);
      last_column = std::max(last_column, column);
      last_row = row;
      if (++bad > kExamples) continue;
      examples += fmt::format("\n    row {} (sequence {}, position {}), column {}: got {:.6g}, want {:.6g}", row,
                              got.rows[row].sequence, got.rows[row].position, column, found[column], wanted[column]);
    }
    bad_rows += bad > bad_before;
  }
  const auto count = static_cast<double>(got.values.size());
  // Few elements make a poor average.
  const double typical = std::sqrt(squares / (count + 256));
  if (bad == 0 && typical <= typical_limit) return {};
  std::string report = fmt::format("{} [{} x {}]: worst error {:.3g} (limit {:.3g}), typical {:.3g} (limit {:.3g})",
                                   got.name, got.rows.size(), got.width, worst, worst_limit, typical, typical_limit);
  if (bad == 0) return report;
  return report + fmt::format("; {:.3g}% bad ({}, {} not finite), in {} rows up to row {}, columns {} to {}{}",
                              100 * static_cast<double>(bad) / count, bad, not_finite, bad_rows, last_row, first_column,
                              last_column, examples);
}

std::optional<Divergence> first_divergence(Device& device, Graph graph, Device& oracle, Graph oracle_graph,
                                           const Scenario& scenario, double tolerance) {
  remove_dead_nodes(graph);
  graph.results.clear();
  for (const Node& node : graph.nodes) {
    if (!choose_tactic(graph, node, device.target()).kernel) continue;
    for (const ValueId id : node.outputs) {
      if (is_float(graph.type(id).dtype)) graph.results.push_back(id);
    }
  }
  oracle_graph.results = graph.results;
  const Trace got = run(device, std::move(graph), scenario), want = run(oracle, std::move(oracle_graph), scenario);
  for (std::size_t step = 0; step < got.steps.size(); ++step) {
    for (std::size_t i = 0; i < got.steps[step].size(); ++i) {
      const std::string details = mismatch(got.steps[step][i], want.steps[step][i], tolerance);
      if (!details.empty()) return Divergence{got.steps[step][i].name, fmt::format("step {}: {}", step, details)};
    }
  }
  return std::nullopt;
}

}  // namespace bolide::test
