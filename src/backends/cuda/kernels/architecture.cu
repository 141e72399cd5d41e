#include "backends/cuda/kernels/architecture.h"

namespace bolide::cuda {
namespace {

__global__ void nothing() {}

}  // namespace

const void* kernel_for_every_architecture() { return reinterpret_cast<const void*>(nothing); }

}  // namespace bolide::cuda
