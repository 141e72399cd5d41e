#include "cache/pinned_pages.h"

#include <algorithm>
#include <chrono>

#include "core/error.h"
#include "core/log.h"
#include "core/portable.h"

namespace bolide {
namespace {

// The driver may hold up launches while it pins a block.
constexpr std::int64_t kBlockBytes = 32 << 20;

}  // namespace

PinnedPages::PinnedPages(SideQueue& queue, std::int64_t page_bytes, int most_pages)
    : queue_(queue),
      page_bytes_(page_bytes),
      block_pages_(static_cast<int>(divide_up(kBlockBytes, page_bytes))),
      blocks_(divide_up(most_pages, block_pages_)),
      most_pages_(most_pages) {}

void PinnedPages::ask_for(int pages) {
  wanted_ = std::min<int>(pages, most_pages_);
  if (pages_ >= wanted_) return;
  if (growth_.valid() && growth_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  growth_ = std::async(std::launch::async, [this] { grow(); });
}

void PinnedPages::grow() {
  try {
    while (pages_ < wanted_) {
      const int count = std::min(block_pages_, most_pages_ - pages_);
      blocks_[pages_ / block_pages_] = queue_.allocate(count * page_bytes_);
      pages_ += count;
    }
  } catch (const Error& error) {
    most_pages_ = pages();
    log(LogLevel::warning, "the host cache stops growing at {} bytes: {}", bytes(), error.what());
  }
}

}  // namespace bolide
