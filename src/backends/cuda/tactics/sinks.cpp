// The tactic for MoveSinks.
#include "ops/sinks.h"

#include <algorithm>

#include "backends/cuda/kernels/move_sinks.h"
#include "backends/cuda/tactics/tactics.h"

namespace bolide::cuda {

KernelPtr make_move_sinks(const Graph&, const Node& node) {
  if (!node.as<MoveSinks>()) return nullptr;
  return kernel_of([state = node.as<MoveSinks>()->state](const Call& call) {
    return SinksProblem{state.dtype, std::min(call.sizes.rows, call.sizes.single_rows + call.sizes.chunks), call.step,
                        call.input<float>(0), cache_of(call, state)};
  });
}

}  // namespace bolide::cuda
