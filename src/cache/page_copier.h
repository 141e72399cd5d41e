// Copies pages within the KV cache. All those of a step, in every layer, go to the device as one batch.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cache/prefix_index.h"
#include "runtime/runner.h"

namespace bolide {

class PageCopier {
 public:
  explicit PageCopier(Runner& runner);
  ~PageCopier() { queue_->wait(); }

  // No page of a batch is both a source and a target.
  void add(int group, Page source, Page target);
  // Queues the batch behind the steps that have been submitted, and before the next one.
  void flush();

 private:
  std::unique_ptr<SideQueue> queue_;
  std::vector<std::vector<Runner::Slab>> slabs_;  // Of each group.
  std::vector<Copy> copies_;
  std::int64_t batches_ = 0;
};

}  // namespace bolide
