#include "cache/state_store.h"

#include <utility>

namespace bolide {
namespace {

// In steps' worth of pages: how long before its eviction a page is saved, and how long before it memory is pinned.
constexpr int kSaveAhead = 2, kPinAhead = 6;

}  // namespace

StateStore::StateStore(StoreOptions options) : options_(std::move(options)) {
  for (const StoreOptions::Group& group : options_.groups) {
    pools_.emplace_back(PoolOptions{.pages = group.pages, .resident_pages = options_.resident_pages});
  }
}

int StateStore::available() const { return std::ranges::min_element(pools_, {}, &PagePool::available)->available(); }

Page StateStore::evict_or_allocate(int group) {
  PagePool& pool = pools_[group];
  if (host() && pool.unused() == 0 && pool.idle() > 0) {
    host()->save(group, pool.next_idle(), pool.index().key_of(pool.next_idle()));
  }
  return pool.allocate();
}

Page StateStore::allocate(int group) {
  const Page page = evict_or_allocate(group);
  if (host()) host()->require(host()->batch_of(group, page));
  return page;
}

Page StateStore::restore(int group, PrefixKey key) {
  const Page page = evict_or_allocate(group);
  host()->load(group, key, page);
  pools_[group].publish(page, key);
  return page;
}

void StateStore::copy(int group, Page source, Page target) {
  options_.copier->add(group, source, target);
  sources_.emplace_back(group, source);
}

void StateStore::withdraw(PrefixKey key) {
  for (int group = 0; group < groups(); ++group) {
    pools_[group].withdraw(key);
    if (host()) host()->withdraw(group, key);
  }
}

void StateStore::withdraw_all() {
  for (PagePool& pool : pools_) pool.withdraw_all();
  if (host()) host()->withdraw_all();
}

void StateStore::begin_step() {
  if (host()) host()->poll();
}

void StateStore::end_step() {
  if (host()) {
    for (int group = 0; group < groups(); ++group) save_ahead(group);
    host()->flush();
  }
  // After the host's copies, one of which may be saving what a target held before.
  if (!sources_.empty()) options_.copier->flush();
  for (const auto& [group, page] : sources_) pools_[group].release(page);
  sources_.clear();
}

void StateStore::save_ahead(int group) {
  const PagePool& pool = pools_[group];
  if (const int pages = kPinAhead * options_.step_pages - pool.unused(); pages > 0) host()->expect(group, pages);
  Page page = pool.next_idle();
  for (int left = kSaveAhead * options_.step_pages - pool.unused(); left > 0 && page != kNoPage; --left) {
    host()->save(group, page, pool.index().key_of(page));
    page = pool.next_idle(page);
  }
}

}  // namespace bolide
