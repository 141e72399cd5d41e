// A second stream, on which the copy engines move pages while the multiprocessors run steps.
#pragma once

#include <memory>

#include "backends/cuda/queue.h"
#include "runtime/side_queue.h"

namespace bolide::cuda {

std::unique_ptr<SideQueue> side_queue_of(Queue& queue);

}  // namespace bolide::cuda
