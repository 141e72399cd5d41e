// The part of a device's memory that holds adapters. Any thread may use it, beside the step loop.
#pragma once

#include <cstdint>
#include <memory>

#include "engine/adapters/image.h"
#include "runtime/adapter_feed.h"

namespace bolide {

class AdapterMemory {
 public:
  AdapterMemory(Device& device, std::int64_t bytes);

  // Null if no gap is large enough. The room is free again once the result is gone, which may be after this object is.
  std::shared_ptr<const DeviceAdapter> place(const AdapterImage& image);
  // Of those that are in place.
  int count() const;

 private:
  class Ledger;

  Device& device_;
  Buffer memory_;
  std::shared_ptr<Ledger> ledger_;
};

}  // namespace bolide
