#include "cache/host_tier.h"

#include <utility>

namespace bolide {

HostTier::Group::Group(SideQueue& queue, std::int64_t page_bytes, int host_pages, std::int64_t device_pages)
    : pool({.pages = host_pages, .resident_pages = 0}), memory(queue, page_bytes, host_pages), batches(device_pages) {}

HostTier::HostTier(Runner& runner, std::int64_t most_bytes)
    : queue_(runner.device().make_side_queue()),
      token_bytes_(runner.program().cache_bytes({1}) / runner.program().page_size) {
  constexpr double kMostPages = 1 << 22;  // Which bounds the index, for models with tiny pages.
  const std::vector<StateGroup>& groups = runner.groups();
  std::int64_t device_bytes = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) device_bytes += groups[i].page_bytes * runner.pages(i);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const double pages = static_cast<double>(most_bytes) * runner.pages(i) / static_cast<double>(device_bytes);
    const int host_pages = static_cast<int>(std::min(pages, kMostPages));
    groups_.emplace_back(*queue_, groups[i].page_bytes, host_pages, runner.pages(i)).slabs = runner.slabs(i);
  }
}

std::int64_t HostTier::bytes() const {
  std::int64_t bytes = 0;
  for (const Group& group : groups_) bytes += group.memory.bytes();
  return bytes;
}

void HostTier::expect(int group, int pages) {
  Group& own = groups_[group];
  own.memory.ask_for(own.pool.held() + own.pool.idle() + pages);
}

void HostTier::save(int group, Page page, PrefixKey key) {
  Group& own = groups_[group];
  const int usable = own.memory.pages();
  if (contains(group, key) || own.pool.held() >= usable) return;
  own.pool.set_resident_pages(usable);
  // It stays held until flush(), so that no two copies of a batch have one target.
  const Page copy = own.held.emplace_back(own.pool.allocate());
  own.pool.publish(copy, key);
  std::byte* target = own.memory.address(copy);
  for (const auto& [first, bytes] : own.slabs) {
    saves_.push_back({std::exchange(target, target + bytes), first + page * bytes, bytes});
    saved_bytes_ += bytes;
  }
  own.batches[page] = started_ + 1;
}

Page HostTier::hold(int group, PrefixKey key) {
  return groups_[group].held.emplace_back(groups_[group].pool.acquire(key));
}

void HostTier::load(int group, PrefixKey key, Page page) {
  Group& own = groups_[group];
  const std::byte* source = own.memory.address(hold(group, key));
  for (const auto& [first, bytes] : own.slabs) {
    loads_.push_back({first + page * bytes, std::exchange(source, source + bytes), bytes});
    loaded_bytes_ += bytes;
  }
  own.batches[page] = started_ + 2;
}

void HostTier::withdraw(int group, PrefixKey key) { groups_[group].pool.withdraw(key); }

void HostTier::withdraw_all() {
  for (Group& group : groups_) group.pool.withdraw_all();
}

void HostTier::flush() {
  if (!saves_.empty() || !loads_.empty()) {
    queue_->start(saves_);
    queue_->start(loads_);
    started_ += 2;
    saves_.clear();
    loads_.clear();
  }
  for (Group& group : groups_) {
    for (const Page page : group.held) group.pool.release(page);
    group.held.clear();
  }
  if (!is_done(required_)) queue_->precede_device(required_);
  required_ = 0;
}

}  // namespace bolide
