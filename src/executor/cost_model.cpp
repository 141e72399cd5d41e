#include "executor/cost_model.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/linear.h"

namespace bolide {
namespace {

// Kernels reach about two thirds of a ceiling.
constexpr double kFirstFactor = 1.5, kLeastFactor = 0.01;
// As shares: the doubt about a factor at most, its drift in one step, and the noise in one measurement.
constexpr double kDoubt = 0.5, kDrift = 0.01, kNoise = 0.1;
// A step that was held up, as by recording a graph, counts as no more than this many times its prediction. After two
// such steps in a row, it is the model that is wrong.
constexpr double kMostSurprise = 2;

double square(double value) { return value * value; }

}  // namespace

Work& Work::operator+=(const Work& other) {
  steps += other.steps;
  rows += other.rows;
  keys_read += other.keys_read;
  keys_scored += other.keys_scored;
  return *this;
}

CostOptions ideal_cost(const Program& program, const Ceilings& ceilings) {
  const Graph& graph = program.graph;
  CostOptions cost{.rates = {.steps = static_cast<double>(program.constant_bytes) / ceilings.bytes_per_second},
                   .layers = {}};
  for (const Node& node : graph.nodes) {
    const auto* linear = node.as<Linear>();
    if (!linear || graph.type(node.input(Linear::x)).shape.front() != Dim(Symbol::rows)) continue;
    const double flops_per_weight = node.has_input(Linear::x_scales) ? 1 : 2;  // 8-bit products run twice as fast.
    const auto weights = static_cast<double>(graph.type(node.input(Linear::weight)).elements({}));
    cost.rates.rows += flops_per_weight * weights / ceilings.flops_per_second;
  }
  for (const StateSpec& state : program.states) {
    cost.rates.keys_read += static_cast<double>(state.bytes_per_token()) / ceilings.bytes_per_second;
    cost.rates.keys_scored += static_cast<double>(4 * state.shape.query_width()) / ceilings.flops_per_second;
  }
  const auto page_bytes = static_cast<double>(program.cache_bytes({1}));
  for (const StateGroup& group : program.groups()) {
    cost.layers.push_back({group.window, static_cast<double>(group.page_bytes) / page_bytes});
  }
  return cost;
}

CostModel::CostModel(CostOptions options) : options_(std::move(options)) {
  factors_.fill(kFirstFactor);
  doubt_all(kFirstFactor);
}

void CostModel::doubt_all(double typical_factor) {
  covariance_ = {};
  for (int i = 0; i < kTerms; ++i) covariance_[i][i] = square(kDoubt * std::max(typical_factor, factors_[i]));
}

Work CostModel::span(int position, int rows) const {
  Work work{.rows = static_cast<double>(rows)};
  for (const auto& [window, share] : options_.layers) {
    const auto seen = [window](double keys) { return window == 0 ? keys : std::min<double>(keys, window); };
    work.keys_read += share * (seen(position) + rows);
    if (rows > 1) work.keys_scored += share * rows * seen(position + rows / 2.0);
  }
  return work;
}

CostModel::Terms CostModel::ideal_seconds(const Work& work) const {
  const Work& rates = options_.rates;
  return {work.steps * rates.steps, work.rows * rates.rows, work.keys_read * rates.keys_read,
          work.keys_scored * rates.keys_scored};
}

double CostModel::seconds(const Work& work) const {
  return std::inner_product(factors_.begin(), factors_.end(), ideal_seconds(work).begin(), 0.0);
}

void CostModel::learn(const Work& work, double measured_seconds) {
  const double predicted = seconds(work);
  if (predicted <= 0 || measured_seconds <= 0) return;
  const Terms ideal = ideal_seconds(work);
  const bool is_surprised = std::max(measured_seconds / predicted, predicted / measured_seconds) > kMostSurprise;
  const bool is_wrong = std::exchange(was_surprised_, is_surprised) && is_surprised;
  const double believed = is_wrong ? measured_seconds : std::min(measured_seconds, kMostSurprise * predicted);
  const double typical_factor = believed / std::reduce(ideal.begin(), ideal.end());
  if (is_wrong) doubt_all(typical_factor);

  Terms gains;
  double variance = square(kNoise * believed);
  for (int i = 0; i < kTerms; ++i) {
    if (covariance_[i][i] < square(kDoubt * typical_factor)) covariance_[i][i] += square(kDrift * typical_factor);
    gains[i] = std::inner_product(ideal.begin(), ideal.end(), covariance_[i].begin(), 0.0);
    variance += ideal[i] * gains[i];
  }
  for (int i = 0; i < kTerms; ++i) {
    factors_[i] = std::max(factors_[i] + gains[i] * (believed - predicted) / variance, kLeastFactor);
    for (int j = 0; j < kTerms; ++j) covariance_[i][j] -= gains[i] * gains[j] / variance;
  }
}

}  // namespace bolide
