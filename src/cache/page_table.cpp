#include "cache/page_table.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace bolide {

PrefixKey PageTable::key(int page, Tokens tokens) {
  const std::size_t page_size = store_.options().page_size;
  while (std::ssize(keys_) <= page + 1) {
    keys_.push_back(store_.index().extend(keys_.back(), tokens.subspan((keys_.size() - 1) * page_size, page_size)));
  }
  return keys_[page + 1];
}

bool PageTable::reaches_next_page_of(Tokens tokens, PageTable& other, Tokens other_tokens) {
  const int page = other.published_;
  return is_within(page, std::ssize(tokens)) && key(page, tokens) == other.key(page, other_tokens);
}

int PageTable::shared(int group) const {
  const std::vector<Page>& pages = groups_[group].pages;
  const auto is_shared = [&](Page page) { return store_.pool(group).holders(page) > 1; };
  if (pages.empty() || !is_shared(pages.front())) return 0;
  int count = 0;
  for (int stride = static_cast<int>(std::bit_floor(pages.size())); stride > 0; stride /= 2) {
    if (count + stride <= size_ && is_shared(pages[count + stride - 1])) count += stride;
  }
  return count;
}

Hit PageTable::find(Tokens tokens) {
  const int page_size = store_.options().page_size;
  Hit best, next;
  std::vector<int> last_missing(groups(), -1);
  for (int page = 0; is_within(page, std::ssize(tokens)); ++page) {
    const PrefixKey wanted = key(page, tokens);
    bool can_go_on = true;
    for (int group = 0; group < groups(); ++group) {
      const Page found = store_.pool(group).find(wanted);
      const bool is_missing = found == kNoPage && !(store_.host() && store_.host()->contains(group, wanted));
      if (store_.options().groups[group].window == 0) {
        if (is_missing) return best;
        next.shared += found != kNoPage && store_.pool(group).holders(found) > 0;
      }
      if (is_missing) last_missing[group] = page;
      can_go_on &= last_missing[group] < store_.first_page(group, (page + 1) * page_size);
    }
    next.pages = page + 1;
    if (can_go_on) best = next;
  }
  return best;
}

int PageTable::borrow(const Hit& hit) {
  const int page_size = store_.options().page_size;
  size_ = published_ = hit.pages;
  // All that was found is held first, since a page that comes back from the host evicts another.
  for (int group = 0; group < groups(); ++group) {
    auto& [pages, first] = groups_[group];
    first = store_.first_page(group, size_ * page_size);
    pages.assign(size_, 0);
    for (int page = size_; page-- > first;) {
      pages[page] = store_.pool(group).acquire(keys_[page + 1]);
      if (pages[page] == kNoPage) store_.host()->hold(group, keys_[page + 1]);
    }
  }
  if (!store_.host()) return 0;
  int restored = 0;
  for (int page = size_; page-- > 0;) {
    bool was_on_host = false;
    for (int group = 0; group < groups(); ++group) {
      if (page < groups_[group].first) continue;
      Page& entry = groups_[group].pages[page];
      was_on_host |= entry == kNoPage;
      if (entry == kNoPage) entry = store_.restore(group, keys_[page + 1]);
      arrival_ = std::max(arrival_, store_.host()->batch_of(group, entry));
    }
    restored += was_on_host ? page_size : 0;
  }
  return restored;
}

void PageTable::prepare_for_rows() {
  if (arrival_ > 0) store_.host()->require(std::exchange(arrival_, 0));
  for (int group = 0; group < std::ssize(originals_); ++group) {
    store_.copy(group, originals_[group], groups_[group].pages[forked_]);
  }
  originals_.clear();
}

bool PageTable::can_fork(int position) const {
  for (int group = 0; group < groups(); ++group) {
    if (groups_[group].first > store_.first_page(group, position)) return false;
  }
  return arrival_ == 0 && !has_rolled_;
}

void PageTable::fork(const PageTable& other, int position) {
  size_ = forked_ = position / store_.options().page_size;
  published_ = std::min(other.published_, size_);
  keys_ = other.keys_;
  rewind(position);
  for (int group = 0; group < groups(); ++group) {
    auto& [pages, first] = groups_[group];
    const std::vector<Page>& others = other.groups_[group].pages;
    first = other.groups_[group].first;
    pages.assign(others.begin(), others.begin() + size_);
    for (int page = first; page < size_; ++page) store_.pool(group).share(pages[page]);
    if (position % store_.options().page_size > 0) store_.pool(group).share(originals_.emplace_back(others[size_]));
  }
}

void PageTable::rewind(int position) {
  keys_.resize(std::min<std::size_t>(keys_.size(), position / store_.options().page_size + 1));
}

void PageTable::grow_to(int pages) {
  for (; size_ < pages; ++size_) {
    for (int group = 0; group < groups(); ++group) groups_[group].pages.push_back(store_.allocate(group));
  }
}

void PageTable::advance(Tokens tokens) {
  const int length = static_cast<int>(tokens.size());
  for (; next_page_is_within(length); ++published_) {
    for (int group = 0; group < groups(); ++group) {
      store_.pool(group).publish(groups_[group].pages[published_], key(published_, tokens));
    }
  }
  for (int group = 0; group < groups(); ++group) {
    auto& [pages, first] = groups_[group];
    for (; first < store_.first_page(group, length); ++first)
      store_.pool(group).release(std::exchange(pages[first], 0));
  }
}

// The sinks' pages of an earlier roll come free first, unless a fork still has them.
int PageTable::pages_to_roll(int sink_pages) const {
  const auto stays_held = [&](Page page) { return !has_rolled_ || store_.pool(0).holders(page) > 1; };
  return static_cast<int>(std::ranges::count_if(pages(0).first(sink_pages), stays_held));
}

void PageTable::roll(int dropped, int sink_pages) {
  std::vector<Page>& pages = groups_.front().pages;
  const int replaced = dropped + sink_pages, kept = std::exchange(has_rolled_, true) ? 0 : sink_pages;
  if (sink_pages > 0) {
    if (kept > 0) sources_.assign(pages.begin(), pages.begin() + kept + 1);
    if (kept == 0) store_.pool(0).release(sources_.back());
    sources_.back() = pages[replaced - 1];
  }
  for (int page = replaced - (sink_pages > 0); page-- > kept;) store_.pool(0).release(pages[page]);
  pages.erase(pages.begin(), pages.begin() + dropped);
  for (int page = 0; page < sink_pages; ++page) pages[page] = store_.allocate(0);
  size_ -= dropped;
}

void PageTable::withdraw() {
  for (int page = 0; page < published_; ++page) store_.withdraw(keys_[page + 1]);
}

void PageTable::release() {
  for (int group = 0; group < std::ssize(originals_); ++group) store_.pool(group).release(originals_[group]);
  originals_.clear();
  for (int group = 0; group < groups(); ++group) {
    auto& [pages, first] = groups_[group];
    for (int page = size_; page-- > first;) store_.pool(group).release(pages[page]);
    pages.clear();
    first = 0;
  }
  for (const Page page : std::exchange(sources_, {})) store_.pool(0).release(page);
  has_rolled_ = false;
  size_ = published_ = 0;
  arrival_ = 0;
}

}  // namespace bolide
