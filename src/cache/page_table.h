// The pages that one sequence holds: a table for each state group, all of one size, indexed by position / page size.
// A group with a window gives up the pages that have left it, and their entries become 0.
//
// Every call is given a prefix of the same, growing list of tokens.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "cache/state_store.h"

namespace bolide {

// The longest cached prefix from which every group can go on.
struct Hit {
  int pages = 0;
  int shared = 0;  // Of those, the ones that other sequences hold, in the group without a window.
};

class PageTable {
 public:
  using Tokens = std::span<const std::int32_t>;

  // The salt holds whatever besides the tokens decides the pages' contents, or who may see them.
  PageTable(StateStore& store, std::string_view salt)
      : store_(store), groups_(store.groups()), keys_{store.index().root(salt)} {}
  ~PageTable() { release(); }
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;

  int groups() const { return static_cast<int>(groups_.size()); }
  std::span<const Page> pages(int group) const { return groups_[group].pages; }
  int size() const { return size_; }
  // What a table that has rolled holds besides: the sinks' first pages, then the page that their last one replaced.
  std::span<const Page> sources() const { return sources_; }
  int entries() const { return size_ + static_cast<int>(sources_.size()); }
  // About how many of its pages other sequences hold too, in a group without a window.
  int shared(int group) const;
  // Whether the first page that it has not offered to others, but will, ends within this many tokens.
  bool next_page_is_within(int tokens) const { return !has_rolled_ && is_within(published_, tokens); }
  // Whether these tokens start with the prefix that ends with that page of another table.
  bool reaches_next_page_of(Tokens tokens, PageTable& other, Tokens other_tokens);

  Hit find(Tokens tokens);
  // Starts an empty table with what find() has just found. The store has the pages available. Returns how many tokens
  // had some of their cache on the host.
  int borrow(const Hit& hit);
  // Whether some of its pages are still on their way from the host.
  bool is_arriving() const { return arrival_ > 0 && !store_.host()->is_done(arrival_); }
  // The next step reads the pages, and writes the last.
  void prepare_for_rows();

  // Whether it holds all that a row at this position reads. Submitted steps have written that.
  bool can_fork(int position) const;
  // Starts an empty table with the other's full pages before the position. The next page that it takes becomes a copy
  // of the other's. From now on its tokens begin with those that the other has before the position.
  void fork(const PageTable& other, int position);
  // The tokens from this position on are going to be others. It has offered no page of theirs.
  void rewind(int position);

  // The store has enough pages available.
  void grow_to(int pages);
  // Offers the pages that these tokens fill to other sequences, and gives up those that no later row reads. The steps
  // that write them have been submitted.
  void advance(Tokens tokens);
  // Drops that many pages from the front, and puts new ones in place of the `sink_pages` after them. No later page
  // is offered to others. For a single group without a window, in a store that has pages_to_roll() available.
  void roll(int dropped, int sink_pages);
  int pages_to_roll(int sink_pages) const;
  // Takes back all of these pages from the index, because their contents are in doubt.
  void withdraw();
  // The last page goes first, so that it is evicted first: a page is of no use without those before it.
  void release();

 private:
  struct Group {
    std::vector<Page> pages;
    int first = 0;  // Those before it are not held.
  };

  bool is_within(int page, std::int64_t tokens) const {
    return store_.options().share_prefixes && (page + 1) * store_.options().page_size <= tokens;
  }
  PrefixKey key(int page, Tokens tokens);

  StateStore& store_;
  std::vector<Group> groups_;
  std::vector<PrefixKey> keys_;  // Of the first 0, 1, 2... pages.
  int size_ = 0;
  int published_ = 0;
  int forked_ = 0;
  std::vector<Page> originals_;  // Of that page, in each group. Held from a fork until they are copied.
  bool has_rolled_ = false;
  std::vector<Page> sources_;
  std::int64_t arrival_ = 0;  // A batch of the host tier.
};

}  // namespace bolide
