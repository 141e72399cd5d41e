// Keeps copies of cached pages in the host's memory, under the same keys, and evicts the least recently used.
//
// Saves and loads gather until flush(), which starts them as two batches on the device's side queue, behind the steps
// that have been submitted. Whoever writes to a page that is being saved, or reads one that is being loaded, must make
// its step follow that page's batch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "cache/page_pool.h"
#include "cache/pinned_pages.h"
#include "runtime/runner.h"

namespace bolide {

class HostTier {
 public:
  // The state groups share the bytes as they share the device's.
  HostTier(Runner& runner, std::int64_t most_bytes);
  ~HostTier() { queue_->wait(); }

  std::int64_t bytes() const;
  // What has gone each way, in units of one token's cache.
  std::int64_t saved_tokens() const { return saved_bytes_ / token_bytes_; }
  std::int64_t loaded_tokens() const { return loaded_bytes_ / token_bytes_; }

  bool contains(int group, PrefixKey key) const { return groups_[group].pool.find(key) != kNoPage; }
  // Has memory made ready for this many pages beyond those that it keeps.
  void expect(int group, int pages);
  // Does nothing if the key is here already, or if there is no room.
  void save(int group, Page page, PrefixKey key);
  // Keeps a key that is here from being evicted before the next flush().
  Page hold(int group, PrefixKey key);
  // The key is here.
  void load(int group, PrefixKey key, Page page);
  void withdraw(int group, PrefixKey key);
  void withdraw_all();

  // The last batch that names this page of the device.
  std::int64_t batch_of(int group, Page page) const { return groups_[group].batches[page]; }
  bool is_done(std::int64_t batch) const { return batch <= finished_; }
  // The next step runs after this batch.
  void require(std::int64_t batch) { required_ = std::max(required_, batch); }
  void poll() { finished_ = queue_->finished(); }
  void flush();

 private:
  struct Group {
    Group(SideQueue& queue, std::int64_t page_bytes, int host_pages, std::int64_t device_pages);

    PagePool pool;
    PinnedPages memory;
    std::vector<std::int64_t> batches;
    std::vector<Runner::Slab> slabs;
    std::vector<Page> held;
  };

  std::unique_ptr<SideQueue> queue_;
  std::deque<Group> groups_;
  std::vector<Copy> saves_, loads_;
  std::int64_t token_bytes_;
  std::int64_t started_ = 0, finished_ = 0, required_ = 0;
  std::int64_t saved_bytes_ = 0, loaded_bytes_ = 0;
};

}  // namespace bolide
