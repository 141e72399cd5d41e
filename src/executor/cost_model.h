// Predicts the time of a step as a sum of four terms. Their rates start from the device's ceilings, and each measured
// step corrects them, by a Kalman filter.
#pragma once

#include <array>
#include <vector>

#include "runtime/program.h"

namespace bolide {

// Amounts of work, or the seconds that a unit of each takes. Keys are averaged over the layers.
struct Work {
  Work& operator+=(const Work& other);

  double steps = 0;  // Each reads the weights.
  double rows = 0;
  double keys_read = 0;    // Once for each span.
  double keys_scored = 0;  // Once for each row of a prompt chunk.
};

struct CostOptions {
  struct Layers {
    int window = 0;
    double share = 1;
  };

  Work rates;
  std::vector<Layers> layers = {{}};
};

// What the program would cost on a device that reached its ceilings.
CostOptions ideal_cost(const Program& program, const Ceilings& ceilings);

class CostModel {
 public:
  explicit CostModel(CostOptions options);

  Work span(int position, int rows) const;
  double seconds(const Work& work) const;
  void learn(const Work& work, double measured_seconds);

 private:
  static constexpr int kTerms = 4;
  using Terms = std::array<double, kTerms>;

  Terms ideal_seconds(const Work& work) const;
  void doubt_all(double typical_factor);

  CostOptions options_;
  Terms factors_;  // By which each term exceeds its ideal.
  std::array<Terms, kTerms> covariance_{};
  bool was_surprised_ = false;
};

}  // namespace bolide
