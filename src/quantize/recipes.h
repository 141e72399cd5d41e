// Recipes that prepare a matrix for rounded_to_nearest().
#pragma once

#include <memory>
#include <vector>

#include "core/thread_pool.h"
#include "core/weight.h"

namespace bolide::quantize {

// An empty list stands for ones.
struct Factors {
  std::vector<float> rows;
  std::vector<float> columns;
};

// In float32.
WeightPtr rescaled(WeightPtr weight, Factors factors);

std::vector<float> values_of(const WeightPtr& weight);

// For each group of an input's columns, the matrix G for which e' G e is the squared error that an error e in the
// group's weights causes over the samples. Only the lower triangle is kept, with the upper one added to it.
using Grams = std::shared_ptr<const std::vector<float>>;
Grams grams_of(const WeightPtr& samples, int group, ThreadPool& pool);

// Clamps each group to the range, among many, under which rounding it changes the product least. The format has
// integer codes, offsets, and a group that divides the width.
WeightPtr clipped(WeightPtr weight, const Format& format, Grams grams);

}  // namespace bolide::quantize
