// How many prompt rows go into one step. Each stream waits a whole step for its next token, so a step should end within
// a time budget. Three things outweigh that, since without them prompts would crawl:
//   - prompts get a least number of rows, and at least half as long as the streams take;
//   - a step that cannot take all prompts has a whole number of the kernels' tiles;
//   - a step that no stream waits for may take several times as long.
#pragma once

#include <limits>

#include "bolide/stats.h"
#include "executor/cost_model.h"

namespace bolide {

struct BudgetOptions {
  double seconds = std::numeric_limits<double>::infinity();
  int fewest_prompt_rows = 1;
  int tile_rows = 1;
};

// Kernels work in waves, so a step's time rises in stairs that the cost model does not see. The budget keeps back as
// much as steps have lately run over their predictions.
class BudgetMargin {
 public:
  void learn(const StepStats& step);
  BudgetOptions taken_from(BudgetOptions options) const;

 private:
  double seconds_ = 0;
};

class StepBudget {
 public:
  StepBudget(const CostModel& model, const BudgetOptions& options, int most_rows)
      : model_(model), options_(options), most_rows_(most_rows) {}

  const Work& work() const { return work_; }
  int prompt_rows() const { return rows() - stream_rows_; }

  // All streams come before any chunk.
  void add_stream(int position);
  // The most rows that a chunk at this position may have.
  int room(int position) const;
  void add_chunk(int position, int rows) { work_ += model_.span(position, rows); }

 private:
  int rows() const { return static_cast<int>(work_.rows); }

  const CostModel& model_;
  BudgetOptions options_;
  int most_rows_;
  int stream_rows_ = 0;
  Work work_{.steps = 1};
  Work stream_work_;
};

}  // namespace bolide
