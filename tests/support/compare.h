// Holding one device's results against another's.
#pragma once

#include <optional>
#include <string>

#include "support/scenario.h"

namespace bolide::test {

// The most relative error that one rounding adds. For float32, that of a sum of thousands of terms.
double roundoff_of(DType dtype);

// What is allowed on top of a tolerance, for the worst element and for their root mean square.
struct Slack {
  double worst = 0;
  double typical = 0;
};

// Empty if every element is within `tolerance` times the size of the wanted element plus that of its row, and the root
// mean square of these shares is a small part of that. Otherwise says what is wrong. A NaN never passes.
std::string mismatch(const Matrix& got, const Matrix& want, double tolerance, Slack slack = {});

struct Divergence {
  std::string value;
  std::string details;
};

// Runs two builds of one graph with every value as a result, and returns the first on which the devices disagree. That
// stops fusion, except of ops that `device` cannot run alone; their values are skipped.
std::optional<Divergence> first_divergence(Device& device, Graph graph, Device& oracle, Graph oracle_graph,
                                           const Scenario& scenario, double tolerance);

}  // namespace bolide::test
