#include "support/scenario.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/rows.h"
#include "runtime/runner.h"
#include "support/random_graph.h"

namespace bolide::test {
namespace {

struct PlannedStep {
  StepPlan plan;
  std::vector<RowId> rows, outputs;
};

struct Schedule {
  std::vector<PlannedStep> steps;
  StepLimits limits{.outputs = 1};
  std::int64_t pages = 0;
};

struct SequenceState {
  int length = 0;
  int position = 0;
  bool device_knows_next = false;
  std::vector<std::int32_t> pages;
};

Schedule make_schedule(const Scenario& scenario, int page_size, const RunOptions& options) {
  std::vector<SequenceState> sequences;
  for (const auto& step : scenario.steps) {
    for (const Chunk& chunk : step) {
      if (chunk.sequence >= std::ssize(sequences)) sequences.resize(chunk.sequence + 1);
      sequences[chunk.sequence].length += chunk.rows;
    }
  }
  // A few pages are never written.
  std::vector<std::int32_t> pages(3);
  for (const SequenceState& sequence : sequences) pages.resize(pages.size() + divide_up(sequence.length, page_size));
  std::iota(pages.begin(), pages.end(), options.first_page);
  Random(options.page_seed).shuffle(pages);
  std::span<const std::int32_t> undealt = pages;
  for (SequenceState& sequence : sequences) {
    sequence.pages.assign(undealt.begin(), undealt.begin() + divide_up(sequence.length, page_size));
    undealt = undealt.subspan(sequence.pages.size());
  }

  Schedule schedule{.pages = options.first_page + std::ssize(pages)};
  schedule.limits.spans = static_cast<int>(sequences.size());
  schedule.limits.pages = static_cast<int>(pages.size());
  schedule.limits.deterministic = options.deterministic;
  for (const auto& [child, parent, tokens] : scenario.forks) {
    const auto inherited = sequences[parent].pages.begin();
    sequences[child].pages.insert(sequences[child].pages.begin(), inherited, inherited + tokens / page_size);
    sequences[child].position = tokens;
    schedule.limits.pages += tokens / page_size;
  }
  for (const auto& chunks : scenario.steps) {
    auto& [plan, rows, outputs] = schedule.steps.emplace_back();
    plan.read_results = true;
    for (const Chunk& chunk : chunks) {
      SequenceState& sequence = sequences[chunk.sequence];
      const int end = sequence.position + chunk.rows;
      std::vector<std::int32_t> tokens;
      for (int position = sequence.position; position < end; ++position) {
        if (position >= end - chunk.outputs) {
          plan.choices.push_back({.row = static_cast<int>(rows.size()),
                                  .slot = position == end - 1 ? chunk.sequence : -1,
                                  .given = scenario.token({chunk.sequence, position + 1})});
          outputs.push_back({chunk.sequence, position});
        }
        rows.push_back({chunk.sequence, position});
        tokens.push_back(scenario.token(rows.back()));
      }
      if (sequence.device_knows_next && options.use_newest_tokens) tokens.front() = kNewestToken;
      plan.add({.position = sequence.position, .slot = chunk.sequence}, tokens,
               std::span(sequence.pages).first(divide_up(end, page_size)));
      sequence.position = end;
      sequence.device_knows_next = chunk.outputs > 0;
    }
    schedule.limits.rows = std::max(schedule.limits.rows, plan.header().rows);
    schedule.limits.outputs = std::max(schedule.limits.outputs, plan.header().outputs);
  }
  return schedule;
}

std::string tactics_of(const Program& program) {
  std::string text;
  for (std::size_t i = 0; i < program.launches.size(); ++i) {
    const std::string tactic(program.launches[i].tactic), op = program.graph.nodes[i].op->name();
    text += (i ? ", " : "") + tactic + (op == tactic ? "" : " (" + op + ")");
  }
  return text;
}

}  // namespace

std::int32_t random_token(RowId row) {
  return Random(std::uint64_t{1'000'003} * row.sequence + row.position).below(RandomGraph::kVocabulary);
}

Trace run(Device& device, Graph graph, const Scenario& scenario, const RunOptions& options) {
  RunOptions effective = options;
  effective.use_newest_tokens &= std::ranges::any_of(graph.nodes, [](const Node& node) { return node.as<Sample>(); });
  const Schedule schedule = make_schedule(scenario, device.target().page_size, effective);
  Runner runner(device, compile(std::move(graph), device.target(), schedule.limits, options.compile), schedule.pages);
  const Program& program = runner.program();
  if (options.first_page == 0) runner.fill_cache(std::vector(4096, std::byte{0xff}), runner.pages());

  Trace trace{.tactics = tactics_of(program)};
  runner.submit(schedule.steps.front().plan);
  for (std::size_t step = 0; step < schedule.steps.size(); ++step) {
    if (step + 1 < schedule.steps.size()) runner.submit(schedule.steps[step + 1].plan);
    const StepOutcome outcome = runner.wait();
    std::vector<Matrix>& results = trace.steps.emplace_back();
    for (std::size_t i = 0; i < outcome.results.size(); ++i) {
      const auto& [type, name, weight] = program.graph.value(program.graph.results[i]);
      const bool by_row = type.shape.front().symbol == Symbol::rows;
      Matrix matrix{name, type.width(), by_row ? schedule.steps[step].rows : schedule.steps[step].outputs};
      matrix.values.resize(matrix.rows.size() * matrix.width);
      if (!matrix.values.empty()) {
        convert(outcome.results[i].data(), type.dtype, matrix.values.data(), DType::f32, std::ssize(matrix.values));
      }
      results.push_back(std::move(matrix));
    }
  }
  return trace;
}

}  // namespace bolide::test
