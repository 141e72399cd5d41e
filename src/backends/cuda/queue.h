// A stream whose kernels are chained by programmatic dependent launch.
//
// A kernel may start while those before it still run. Every kernel therefore calls wait_for_inputs() before it writes
// anything, and before that reads only what no running kernel writes: weights, cache entries of earlier steps, and
// what was written before the last fence().
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace bolide::cuda {

struct Grid {
  std::int64_t blocks = 1;
  int threads = 1;
  int shared_bytes = 0;
  int cluster = 1;
  // Several blocks are to fill a multiprocessor's shared memory, rather than leave room for other kernels.
  bool takes_all_shared = false;
};

// Whether the driver has chosen the kernels that were compiled for Hopper. With CUDA_FORCE_PTX_JIT=1, an H100 gets the
// others.
bool runs_hopper_code();

class Queue {
 public:
  Queue();
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  cudaStream_t stream() const { return stream_; }
  int multiprocessors() const { return multiprocessors_; }
  // Otherwise there are no clusters, and no kernel starts early.
  bool is_hopper() const { return is_hopper_; }

  template <class Parameters>
  void launch(void (*kernel)(Parameters), const Grid& grid, const Parameters& parameters) {
    launch_untyped(reinterpret_cast<const void*>(kernel), grid, &parameters);
  }
  // The next kernel starts only when all earlier work is done.
  void fence() { fenced_ = true; }
  void synchronize();

 private:
  void launch_untyped(const void* kernel, const Grid& grid, const void* parameters);

  cudaStream_t stream_ = nullptr;
  int multiprocessors_ = 0;
  bool is_hopper_ = runs_hopper_code();
  bool fenced_ = true;
};

}  // namespace bolide::cuda
