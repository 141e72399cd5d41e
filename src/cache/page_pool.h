// Who holds each page of one pool. A page is held (by one or more sequences), idle (held by none, but still in the
// prefix index), free, or untouched. Idle pages are evicted in the order that they were released.
//
// A page may be reused at once, even while a queued step still names it: the device runs steps in order, so the new
// holder's writes come after the old one's reads.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "cache/prefix_index.h"

namespace bolide {

struct PoolOptions {
  int pages = 0;
  // Once this many pages have been used, idle ones are evicted before another is touched. Where memory becomes resident
  // on first use, this keeps cached prefixes alone from growing the process.
  int resident_pages = std::numeric_limits<int>::max();
};

class PagePool {
 public:
  explicit PagePool(const PoolOptions& options);

  int pages() const { return options_.pages; }
  const PrefixIndex& index() const { return index_; }
  int held() const { return held_; }
  int available() const { return options_.pages - held_; }
  // Pages that can be allocated without evicting any.
  int unused() const { return static_cast<int>(free_.size()) + std::max(resident() - touched_, 0); }
  int idle() const { return touched_ - held_ - static_cast<int>(free_.size()); }
  int holders(Page page) const { return entries_[page].holders; }
  Page find(PrefixKey key) const { return index_.find(key); }
  // The idle page that is evicted after this one, or first of all. kNoPage if there is none.
  Page next_idle(Page page = kNoPage) const;
  void set_resident_pages(int pages) { options_.resident_pages = pages; }

  // A page must be available.
  Page allocate();
  // Holds the page with this key, or returns kNoPage.
  Page acquire(PrefixKey key);
  // Adds a holder to a page that is held.
  void share(Page page) { ++entries_[page].holders; }
  void release(Page page);

  // Offers a held page to later sequences, in place of any other with that key.
  void publish(Page page, PrefixKey key);
  // Takes a page out of the index, if it is there. Its holders keep it.
  void withdraw(Page page);
  void withdraw(PrefixKey key);
  void withdraw_all();

 private:
  struct Entry {
    int holders = 0;
    Page older = kNoPage;  // Idle pages form a ring, through an extra entry at the end.
    Page newer = kNoPage;
  };

  Page ring() const { return options_.pages; }
  int resident() const { return std::min(options_.pages, options_.resident_pages); }
  void unlink(Page page);

  PoolOptions options_;
  PrefixIndex index_;
  std::vector<Entry> entries_;
  std::vector<Page> free_;
  int touched_ = 0;
  int held_ = 0;
};

}  // namespace bolide
