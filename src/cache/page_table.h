// The pages that one sequence holds. Every call is given a prefix of the same, growing list of tokens.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "cache/page_pool.h"

namespace bolide {

class PageTable {
 public:
  // The salt holds whatever besides the tokens decides the pages' contents, or who may see them.
  PageTable(PagePool& pool, std::string_view salt) : pool_(pool), keys_{pool.index().root(salt)} {}
  ~PageTable() { release(); }
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;

  std::span<const Page> pages() const { return pages_; }
  int size() const { return static_cast<int>(pages_.size()); }

  // Starts an empty table with the cached pages of the longest prefix of `tokens`, and returns that prefix's length.
  int match(std::span<const std::int32_t> tokens);
  // The pool has enough pages available.
  void grow_to(int pages);
  // Offers the pages that these tokens fill to other sequences. The steps that write them have been submitted.
  void publish(std::span<const std::int32_t> tokens);
  // Takes back all of these pages from the index, because their contents are in doubt.
  void withdraw();
  // The last page goes first, so that it is evicted first: a page is of no use without those before it.
  void release();

 private:
  PrefixKey key(std::size_t page, std::span<const std::int32_t> tokens);

  PagePool& pool_;
  std::vector<Page> pages_;
  std::vector<PrefixKey> keys_;  // Of the first 0, 1, 2... pages.
  std::size_t published_ = 0;
};

}  // namespace bolide
