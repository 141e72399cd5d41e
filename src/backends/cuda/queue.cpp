#include "backends/cuda/queue.h"

#include <unordered_set>
#include <utility>

#include "backends/cuda/check.h"
#include "backends/cuda/kernels/architecture.h"

namespace bolide::cuda {
namespace {

// Neighbours in the queue share a multiprocessor only if they split its memory the same way. This leaves room for a
// block of narrow attention, and the rest as L1, which holds the narrow linear kernel's loads.
constexpr int kSharedPercent = 50;

void set_shared_memory(const void* kernel) {
  thread_local std::unordered_set<const void*> done;
  if (!done.insert(kernel).second) return;
  int most = 0;
  cudaFuncAttributes attributes{};
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0), "reading the GPU's limits");
  check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             most - static_cast<int>(attributes.sharedSizeBytes)),
        "loading a kernel");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, kSharedPercent),
        "loading a kernel");
}

}  // namespace

bool runs_hopper_code() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel_for_every_architecture()), "loading a kernel");
  return attributes.ptxVersion == 90;
}

Queue::Queue() {
  check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, 0), "reading the GPU's limits");
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "opening the GPU");
}

Queue::~Queue() { cudaStreamDestroy(stream_); }

void Queue::synchronize() { check(cudaStreamSynchronize(stream_), "running queued work"); }

void Queue::launch_untyped(const void* kernel, const Grid& grid, const void* parameters) {
  set_shared_memory(kernel);
  cudaLaunchAttribute attributes[3] = {{.id = cudaLaunchAttributeProgrammaticStreamSerialization}};
  unsigned count = 1;
  attributes[0].val.programmaticStreamSerializationAllowed = !std::exchange(fenced_, false) && is_hopper_;
  if (grid.cluster > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  }
  if (grid.takes_all_shared) {
    attributes[count].id = cudaLaunchAttributePreferredSharedMemoryCarveout;
    attributes[count++].val.sharedMemCarveout = cudaSharedmemCarveoutMaxShared;
  }
  const cudaLaunchConfig_t config{.gridDim = dim3(grid.blocks),
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(grid.shared_bytes),
                                  .stream = stream_,
                                  .attrs = attributes,
                                  .numAttrs = count};
  void* arguments[] = {const_cast<void*>(parameters)};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launching a kernel");
}

}  // namespace bolide::cuda
