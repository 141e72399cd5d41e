#include "executor/step_budget.h"

#include <algorithm>
#include <ranges>

#include "core/portable.h"

namespace bolide {
namespace {

constexpr double kLeastPromptShare = 0.5;
// Not without limit, since a new request waits for the steps in flight.
constexpr int kStretchWithoutStreams = 4;
constexpr double kMarginDecay = 0.995, kMostMarginShare = 0.3, kMostMarginSeconds = 0.05;

}  // namespace

void BudgetMargin::learn(const StepStats& step) {
  if (step.prompt_rows == 0 || step.prompt_rows == step.rows) return;
  seconds_ = std::max(seconds_ * kMarginDecay, std::min(step.seconds - step.predicted_seconds, kMostMarginSeconds));
}

BudgetOptions BudgetMargin::taken_from(BudgetOptions options) const {
  options.seconds -= std::min(seconds_, kMostMarginShare * options.seconds);
  return options;
}

void StepBudget::add_stream(int position) {
  stream_work_ = work_ += model_.span(position, 1);
  ++stream_rows_;
}

int StepBudget::room(int position) const {
  const int stretch = stream_rows_ == 0 ? kStretchWithoutStreams : 1;
  const double allowed = std::max(stretch * options_.seconds, (1 + kLeastPromptShare) * model_.seconds(stream_work_));
  const double left = allowed - model_.seconds(work_);
  const auto totals = std::views::iota(rows() + 1, most_rows_ + 1);
  const auto fits = [&](int total) { return model_.seconds(model_.span(position, total - rows())) <= left; };
  const int affordable = rows() + static_cast<int>(std::ranges::partition_point(totals, fits) - totals.begin());
  if (affordable == most_rows_) return affordable - rows();

  const int tile = options_.tile_rows;
  const int fewest = round_up(std::max(rows(), stream_rows_ + stretch * options_.fewest_prompt_rows), tile);
  return std::min(std::max(affordable / tile * tile, fewest), most_rows_) - rows();
}

}  // namespace bolide
