#include "cache/prefix_index.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <random>

namespace bolide {

PrefixIndex::PrefixIndex(int pages) : entries_(pages), buckets_(std::bit_ceil(entries_.size()), kNoPage) {
  static_assert(sizeof(secret_) >= XXH3_SECRET_SIZE_MIN);
  std::random_device entropy;
  std::ranges::generate(secret_, std::ref(entropy));
}

PrefixKey PrefixIndex::hash(std::span<const std::byte> bytes) const {
  const XXH128_hash_t value = XXH3_128bits_withSecret(bytes.data(), bytes.size(), secret_.data(), sizeof(secret_));
  return {value.low64, value.high64};
}

PrefixKey PrefixIndex::root(std::string_view salt) const {
  // Three keys where extend() hashes two, so that no salt can spell out a prefix.
  const PrefixKey parts[3] = {hash(std::as_bytes(std::span(salt)))};
  return hash(std::as_bytes(std::span(parts)));
}

PrefixKey PrefixIndex::extend(PrefixKey parent, std::span<const std::int32_t> page_tokens) const {
  const PrefixKey parts[2] = {parent, hash(std::as_bytes(page_tokens))};
  return hash(std::as_bytes(std::span(parts)));
}

Page PrefixIndex::find(PrefixKey key) const {
  Page page = buckets_[bucket(key)];
  while (page != kNoPage && entries_[page].key != key) page = entries_[page].next;
  return page;
}

void PrefixIndex::insert(PrefixKey key, Page page) {
  Page& first = buckets_[bucket(key)];
  entries_[page] = {.key = key, .next = first, .listed = true};
  first = page;
}

void PrefixIndex::erase(Page page) {
  Page* link = &buckets_[bucket(entries_[page].key)];
  while (*link != page) link = &entries_[*link].next;
  *link = entries_[page].next;
  entries_[page].listed = false;
}

}  // namespace bolide
