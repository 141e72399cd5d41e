// The graphs on which every back end is held against the reference.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/random_graph.h"
#include "support/scenario.h"

namespace bolide::test {

struct Case {
  std::string name;
  std::function<void(RandomGraph&)> build;
  Scenario scenario;
  // The most that the graph multiplies a rounding error by, over all of its roundings.
  double amplification = 6;
  // Whether a row's results follow from its token alone. The reference then computes each token once.
  bool by_token = false;
  // So many elements of each state's pool lie before the first page that is used.
  std::int64_t skipped_elements = 0;
};

// A GPU has more kernels to choose among, and the time to try them all.
enum class Processor { cpu, gpu };

std::vector<Case> row_cases(Processor processor);
std::vector<Case> attention_cases(Processor processor);

}  // namespace bolide::test
