#include "cache/page_pool.h"

#include "core/error.h"

namespace bolide {

PagePool::PagePool(const PoolOptions& options) : options_(options), index_(options.pages), entries_(options.pages + 1) {
  entries_[ring()] = {.older = ring(), .newer = ring()};
  free_.reserve(options.pages);
}

Page PagePool::next_idle(Page page) const {
  const Page next = entries_[page == kNoPage ? ring() : page].newer;
  return next == ring() ? kNoPage : next;
}

Page PagePool::allocate() {
  if (available() == 0) fail(ErrorCode::internal, "all {} pages of the KV cache are held", options_.pages);
  if (free_.empty()) {
    if (unused() == 0 && idle() > 0) {
      withdraw(next_idle());
    } else {
      free_.push_back(touched_++);
    }
  }
  const Page page = free_.back();
  free_.pop_back();
  entries_[page].holders = 1;
  ++held_;
  return page;
}

Page PagePool::acquire(PrefixKey key) {
  const Page page = index_.find(key);
  if (page != kNoPage && entries_[page].holders++ == 0) {
    unlink(page);
    ++held_;
  }
  return page;
}

void PagePool::release(Page page) {
  if (--entries_[page].holders > 0) return;
  --held_;
  if (!index_.contains(page)) return free_.push_back(page);
  const Page newest = entries_[ring()].older;
  entries_[page] = {.older = newest, .newer = ring()};
  entries_[newest].newer = entries_[ring()].older = page;
}

void PagePool::publish(Page page, PrefixKey key) {
  // The newcomer wins, because its holder also holds the pages that follow it, which are then evicted before it.
  withdraw(key);
  index_.insert(key, page);
}

void PagePool::withdraw(Page page) {
  if (!index_.contains(page)) return;
  index_.erase(page);
  if (entries_[page].holders > 0) return;
  unlink(page);
  free_.push_back(page);
}

void PagePool::withdraw(PrefixKey key) {
  if (const Page page = index_.find(key); page != kNoPage) withdraw(page);
}

void PagePool::withdraw_all() {
  for (Page page = 0; page < touched_; ++page) withdraw(page);
}

void PagePool::unlink(Page page) {
  const Entry& entry = entries_[page];
  entries_[entry.older].newer = entry.newer;
  entries_[entry.newer].older = entry.older;
}

}  // namespace bolide
