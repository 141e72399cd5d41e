// Copies between a device and the host that run beside the device's own queue.
#pragma once

#include <cstdint>
#include <span>

#include "core/mapped_memory.h"

namespace bolide {

struct Copy {
  void* target;
  const void* source;
  std::int64_t bytes;
};

// Batches are numbered from 1 and run in order.
class SideQueue {
 public:
  virtual ~SideQueue() = default;

  // Host memory that copies can reach. It may be slow, so any thread may call it. Fails with out_of_memory.
  virtual Buffer allocate(std::int64_t bytes) = 0;
  // Queues a batch, which may be empty, behind all that the device has queued. Its copies run in any order.
  virtual void start(std::span<const Copy> copies) = 0;
  // How many batches are done. Does not wait.
  virtual std::int64_t finished() = 0;
  // Returns when no copy is running, even if the device has failed.
  virtual void wait() noexcept = 0;
  // What the device queues from now on runs after this batch.
  virtual void precede_device(std::int64_t batch) = 0;
};

}  // namespace bolide
