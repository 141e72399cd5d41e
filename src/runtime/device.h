// A processor with its memory and one ordered queue of work. One thread at a time may use it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "bolide/inspect.h"
#include "core/mapped_memory.h"
#include "runtime/side_queue.h"
#include "runtime/tactic.h"

namespace bolide {

struct PlacedConstant {
  Constant constant;
  std::int64_t offset = 0;
};

// A point in a device's queue.
class Event {
 public:
  virtual ~Event() = default;

  virtual void record() = 0;
  // Returns once all work queued before record() is done. Fails if that work did.
  virtual void wait() = 0;
  // Both events were made with `timed` and have been reached.
  virtual double seconds_since(const Event& earlier) const = 0;
};

struct Ceilings {
  double bytes_per_second = 0;
  double flops_per_second = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const Target& target() const = 0;
  // With the memory that is free now.
  virtual DeviceInfo info() const = 0;
  // For matrix products on weights of this type.
  virtual Ceilings ceilings(DType dtype) = 0;
  // Whether work runs after the call that queued it has returned.
  virtual bool is_asynchronous() const = 0;

  // Not cleared; aligned to 256 bytes or more. Fails with out_of_memory.
  virtual Buffer allocate(std::int64_t bytes) = 0;
  // Host memory that copy() can reach.
  virtual Buffer allocate_staging(std::int64_t bytes) = 0;
  // Reads and packs weights into `base`, and returns when that is done.
  virtual void load(std::span<const PlacedConstant> constants, std::byte* base) = 0;

  // Queues a copy between any two buffers of this device.
  virtual void copy(void* target, const void* source, std::int64_t bytes) = 0;
  // Copies from any host memory, beside the queue, and returns when that is done. Any thread may call it at any time.
  virtual void upload(void* target, const void* source, std::int64_t bytes) = 0;
  virtual std::unique_ptr<Event> make_event(bool timed) = 0;
  // The default suits a device that is not asynchronous.
  virtual std::unique_ptr<SideQueue> make_side_queue();

  // The sizes for which a step is launched: no smaller than its own, no larger than `limit`, and 0 for 0.
  virtual Sizes bucket(Sizes sizes, Sizes /*limit*/) const { return sizes; }
  // Calls `launch`, or replays what it queued when it was called for this bucket before.
  virtual void run(Sizes /*bucket*/, const std::function<void()>& launch) { launch(); }
  // Drops what run() recorded, before the memory that it names is freed.
  virtual void forget_recordings() {}
};

}  // namespace bolide
