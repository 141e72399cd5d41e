// Where a model's graph is quantized, and how a scale moves between an activation and the weights on either side of it
// without changing what the model computes.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace bolide::quantize {

// The Linears that share an input.
struct Site {
  ValueId input = kNoValue;
  std::vector<ValueId> weights;
  // Dividing row c of each of these gains, biases and matrices divides the input's columns of channel c, and changes
  // nothing else. Empty if the graph has no such place.
  std::vector<ValueId> sources;
  // Each column's channel. Query heads that share a value head share its channels.
  std::vector<std::int64_t> channels;
};

// In the order of the graph, which is not yet compiled. The Linear that gives the logits is left out.
std::vector<Site> find_sites(const Graph& graph);

// The graph's constants by value, and null for its other values.
std::vector<WeightPtr> constants_of(const Graph& graph);

// Divides the site's input by these scales, one for each column and equal within a channel, and multiplies its
// weights' columns by them. The constants that change become float32.
void smooth(const Site& site, const std::vector<float>& scales, std::vector<WeightPtr>& constants);

}  // namespace bolide::quantize
