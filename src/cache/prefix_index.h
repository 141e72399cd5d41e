// Finds the page that holds a given prefix. A page's key is a hash of its tokens and of the key of the page before it,
// under a random secret, so it stands for the whole prefix and a client cannot compute it. Nothing allocates after
// construction, and each operation takes constant time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace bolide {

using Page = std::int32_t;
inline constexpr Page kNoPage = -1;

struct PrefixKey {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const PrefixKey&) const = default;
};

class PrefixIndex {
 public:
  explicit PrefixIndex(int pages);

  // The key of the empty prefix. Sequences with different salts share nothing.
  PrefixKey root(std::string_view salt) const;
  PrefixKey extend(PrefixKey parent, std::span<const std::int32_t> page_tokens) const;

  Page find(PrefixKey key) const;
  bool contains(Page page) const { return entries_[page].listed; }
  // The page is in the index.
  PrefixKey key_of(Page page) const { return entries_[page].key; }
  // Neither the key nor the page is in the index.
  void insert(PrefixKey key, Page page);
  // The page is in the index.
  void erase(Page page);

 private:
  struct Entry {
    PrefixKey key;
    Page next = kNoPage;  // In the same bucket.
    bool listed = false;
  };

  PrefixKey hash(std::span<const std::byte> bytes) const;
  std::size_t bucket(PrefixKey key) const { return key.low & (buckets_.size() - 1); }

  std::array<std::uint32_t, 48> secret_;
  std::vector<Entry> entries_;
  std::vector<Page> buckets_;
};

}  // namespace bolide
