// Runs calibration text through a model a stage at a time, so that the device holds one stage's weights and the host
// one hidden state a token. A stage ends wherever a sum is the only activation that later nodes need.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "quantize/sites.h"
#include "runtime/device.h"

namespace bolide::quantize {

using Window = std::vector<std::int32_t>;

// Of each column of a matrix.
struct Magnitudes {
  explicit Magnitudes(std::int64_t width) : sums(width), peaks(width) {}
  void add(std::span<const float> rows);

  std::vector<float> sums;
  std::vector<float> peaks;
};

// What a site's input held.
struct Observation {
  Magnitudes magnitudes;
  WeightPtr samples;  // Rows taken evenly from the whole text.
};

class Calibration {
 public:
  // The graph and the device outlive it.
  Calibration(const Graph& graph, Device& device, std::vector<Window> windows);

  // Runs the next stage, which has at least the first of the sites that are `left`, and tells what each of its sites
  // saw. Fails with `numeric` if that is not finite.
  std::vector<Observation> advance(std::span<const Site> left);

 private:
  std::size_t stage_end(const Site& first) const;
  Graph stage_graph(std::size_t end) const;

  const Graph& graph_;
  Device& device_;
  // After the first stage, their tokens are the indexes of their rows in `hidden_`.
  std::vector<Window> windows_;
  std::size_t begin_ = 0;
  WeightPtr hidden_;
};

// x times the transpose of `weight`, computed on the device with both in this type.
std::vector<float> product(Device& device, const WeightPtr& x, const WeightPtr& weight, DType dtype);

}  // namespace bolide::quantize
