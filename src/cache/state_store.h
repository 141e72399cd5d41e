// The KV cache as the host sees it: a pool of pages for each state group, and behind them, optionally, the host tier.
// Pages that are next in line for eviction are copied to the host ahead of time, so that steps seldom wait for that.
#pragma once

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "cache/host_tier.h"
#include "cache/page_copier.h"
#include "cache/page_pool.h"
#include "core/portable.h"

namespace bolide {

struct StoreOptions {
  struct Group {
    int pages = 0;
    int window = 0;  // As in AttentionShape.
  };

  std::vector<Group> groups;
  int page_size = 0;
  bool share_prefixes = true;
  int resident_pages = std::numeric_limits<int>::max();  // See PoolOptions.
  HostTier* host = nullptr;
  int step_pages = 0;            // About the most that one step allocates.
  PageCopier* copier = nullptr;  // Only forks need it.
};

class StateStore {
 public:
  explicit StateStore(StoreOptions options);

  const StoreOptions& options() const { return options_; }
  int groups() const { return static_cast<int>(pools_.size()); }
  PagePool& pool(int group) { return pools_[group]; }
  const PagePool& pool(int group) const { return pools_[group]; }
  HostTier* host() const { return options_.host; }
  // The keys of all groups are made by this one.
  const PrefixIndex& index() const { return pools_.front().index(); }

  int pages_for(int tokens) const { return divide_up(tokens, options_.page_size); }
  // The first page that the row at this position reads.
  int first_page(int group, int position) const {
    const int window = options_.groups[group].window;
    return window == 0 ? 0 : std::max(position + 1 - window, 0) / options_.page_size;
  }
  // The most pages that one row reads, of a sequence that has this many.
  int pages_in_view(int group, int pages) const {
    const int window = options_.groups[group].window;
    return window == 0 ? pages : std::min(pages, pages_for(window - 1) + 1);
  }
  // In every group.
  int available() const;

  // A page for the next step to write. One is available.
  Page allocate(int group);
  // Holds a page with the contents that the host has for this key, or will have. One is available.
  Page restore(int group, PrefixKey key);
  // Has a page copied before the step that is being planned, and then releases the source.
  void copy(int group, Page source, Page target);
  void withdraw(PrefixKey key);
  void withdraw_all();

  // These two enclose the planning of each step.
  void begin_step();
  void end_step();

 private:
  Page evict_or_allocate(int group);
  void save_ahead(int group);

  StoreOptions options_;
  std::vector<PagePool> pools_;
  std::vector<std::pair<int, Page>> sources_;  // With their groups.
};

}  // namespace bolide
