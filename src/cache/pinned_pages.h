// Room on the host for pages of one size. Pinning memory takes longer than a step, so it grows on a thread of its own,
// a block at a time, as far as it is asked to.
#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "cache/prefix_index.h"
#include "runtime/side_queue.h"

namespace bolide {

class PinnedPages {
 public:
  PinnedPages(SideQueue& queue, std::int64_t page_bytes, int most_pages);
  ~PinnedPages() { wanted_ = 0; }

  // Pages from 0 up to this can be used.
  int pages() const { return pages_; }
  std::int64_t bytes() const { return pages_ * page_bytes_; }
  std::byte* address(Page page) const { return &blocks_[page / block_pages_][page % block_pages_ * page_bytes_]; }
  // Returns at once. If the host runs out of memory, growth ends for good.
  void ask_for(int pages);

 private:
  void grow();

  SideQueue& queue_;
  const std::int64_t page_bytes_;
  const int block_pages_;
  std::vector<Buffer> blocks_;
  std::atomic<int> most_pages_;
  std::atomic<int> wanted_ = 0;
  std::atomic<int> pages_ = 0;
  std::future<void> growth_;  // Last, since its destructor waits for the thread.
};

}  // namespace bolide
