// The graphs on which every back end is held against the reference.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/random_graph.h"
#include "support/scenario.h"

namespace bolide::test {

// Where values are rounded to codes, one that lies near the middle between two may go to the other.
struct Flips {
  static Flips of(Code code, double inexactness) { return {code == Code::fp8 ? 0.125 : 0.04, inexactness}; }

  double step = 0;         // From one code to the next, as a share of the size of the value and its row.
  double inexactness = 0;  // Of the values that are rounded, in roundoffs.
};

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
  Flips flips;
  // Whether a GPU rounds queries and weights to E4M3, in chunks and wherever else its wide kernel takes them.
  bool fp8_products = false;
  bool deterministic = false;
};

// A GPU has more kernels to choose among, and the time to try them all.
enum class Processor { cpu, gpu };

struct ProductShape {
  int in, out;
};

// A product with what may be fused into it.
struct ProductForm {
  std::string name;
  std::function<ValueId(RandomGraph&, ProductShape)> build;
  std::vector<std::vector<ProductShape>> shapes;
  double amplification = 6;
  bool on_outputs = false;
};

std::vector<ProductForm> product_forms(Processor processor);

// Steps of many row counts. With `on_outputs` the counts are of outputs, which follow a few other rows.
Scenario row_sweep(bool thorough, bool on_outputs = false);
// Prompt chunks at unaligned positions beside decoding rows. Lengths lie on both sides of page and window edges.
Scenario mixed_steps(int streams);

// "int4_group128_offsets"
std::string label_of(const Format& format);

std::vector<Case> quantized_cases(Processor processor);
std::vector<Case> rounded_cases(Processor processor);
std::vector<Case> row_cases(Processor processor);
std::vector<Case> attention_cases(Processor processor);

}  // namespace bolide::test
