// Which tiling of the wide linear kernel suits a problem. bench/linear_tilings.cpp holds the choice to measurements.
#pragma once

#include <vector>

#include "backends/cuda/kernels/linear.h"

namespace bolide::cuda {

// Every tiling that can run the problem and is not plainly wasteful.
std::vector<LinearTiling> possible_tilings(const LinearProblem& problem, int multiprocessors);

// Tilings that do not split the depth all give the same bits.
LinearTiling choose_tiling(const LinearProblem& problem, int multiprocessors, bool deterministic);

WideLinearParameters wide_parameters(const LinearProblem& problem, const LinearTiling& tiling);

}  // namespace bolide::cuda
