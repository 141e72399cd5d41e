#include "cache/page_table.h"

namespace bolide {

PrefixKey PageTable::key(std::size_t page, std::span<const std::int32_t> tokens) {
  const std::size_t page_size = pool_.options().page_size;
  if (page + 1 == keys_.size()) {
    keys_.push_back(pool_.index().extend(keys_.back(), tokens.subspan(page * page_size, page_size)));
  }
  return keys_[page + 1];
}

int PageTable::match(std::span<const std::int32_t> tokens) {
  const int page_size = pool_.options().page_size;
  for (; (published_ + 1) * page_size <= tokens.size(); ++published_) {
    const Page page = pool_.acquire(key(published_, tokens));
    if (page == kNoPage) break;
    pages_.push_back(page);
  }
  return size() * page_size;
}

void PageTable::grow_to(int pages) {
  while (size() < pages) pages_.push_back(pool_.allocate());
}

void PageTable::publish(std::span<const std::int32_t> tokens) {
  if (!pool_.options().share_prefixes) return;
  for (; (published_ + 1) * pool_.options().page_size <= tokens.size(); ++published_) {
    pool_.publish(pages_[published_], key(published_, tokens));
  }
}

void PageTable::withdraw() {
  for (const Page page : pages_) pool_.withdraw(page);
}

void PageTable::release() {
  for (; !pages_.empty(); pages_.pop_back()) pool_.release(pages_.back());
  published_ = 0;
}

}  // namespace bolide
