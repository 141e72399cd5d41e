// Tells the device which rows of a step have which adapter, and keeps those adapters in place until the step is done.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "runtime/device.h"
#include "runtime/step_plan.h"

namespace bolide {

// An adapter's image in device memory, which stays there for as long as this object lives.
struct DeviceAdapter : std::enable_shared_from_this<DeviceAdapter> {
  const std::byte* image = nullptr;
  std::uint32_t conditions = 0;       // Of the LowRank nodes that it has weights for.
  std::vector<LowRankEntry> entries;  // The host's copy.
  // A soft prompt's image is a table of embeddings, which stand for a sequence's first tokens.
  int virtual_tokens = 0;
  std::int64_t embedding_bytes = 0;  // Of one.
};

class AdapterFeed {
 public:
  AdapterFeed(Device& device, const StepLimits& limits, int steps_in_flight);

  // Sorts the next step's rows into groups.
  void prepare(const StepPlan& plan);
  // Of the step that was prepared last.
  int groups() const { return static_cast<int>(std::max(row_groups_.size(), output_groups_.size())); }
  std::uint32_t conditions() const { return conditions_; }
  // Queues the copy of what was prepared, padded to the step's bucket.
  void send(const Sizes& bucket);
  // The oldest step that was sent is done.
  void retire() { held_.pop_front(); }

  StepAdapters addresses(const Sizes& bucket) const;

 private:
  Device& device_;
  Buffer on_device_;
  std::vector<Buffer> staging_;
  std::int64_t sent_ = 0;
  std::deque<std::vector<std::shared_ptr<const DeviceAdapter>>> held_;  // For each step in flight.

  std::uint32_t conditions_ = 0;
  std::vector<AdapterGroup> row_groups_, output_groups_;
  std::vector<const std::byte*> embeddings_;
};

}  // namespace bolide
