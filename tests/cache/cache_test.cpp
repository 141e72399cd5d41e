#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <list>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "cache/page_table.h"
#include "core/portable.h"

namespace bolide {
namespace {

using Tokens = std::vector<std::int32_t>;
constexpr int kPageSize = 4;

Tokens counting(int first, int count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

int match(PageTable& table, const Tokens& tokens) {
  table.borrow(table.find(tokens));
  return table.size() * kPageSize;
}

// Runs a sequence to its end, and returns its pages.
std::vector<Page> compute(StateStore& store, const Tokens& tokens, const std::string& salt = "") {
  PageTable table(store, salt);
  match(table, tokens);
  table.grow_to(static_cast<int>(divide_up(tokens.size(), kPageSize)));
  table.advance(tokens);
  return {table.pages(0).begin(), table.pages(0).end()};
}

int hit(StateStore& store, const Tokens& tokens, const std::string& salt = "") {
  return PageTable(store, salt).find(tokens).pages * kPageSize;
}

TEST(PrefixCache, MatchesWholePagesOfTheWholePrefix) {
  StateStore store({.groups = {{16}}, .page_size = kPageSize});
  compute(store, counting(0, 14));
  EXPECT_EQ(hit(store, counting(0, 20)), 12);
  EXPECT_EQ(hit(store, counting(0, 7)), 4);
  EXPECT_EQ(hit(store, counting(4, 8)), 0) << "the same tokens at another position";
  EXPECT_EQ(hit(store, {0, 1, 2, 3, 4, 5, 6, 99, 8, 9, 10, 11}), 4);
  EXPECT_EQ(store.pool(0).held(), 0);
}

TEST(PrefixCache, KeepsSaltsApart) {
  StateStore store({.groups = {{256}}, .page_size = kPageSize});
  compute(store, counting(0, 500), "K1");
  EXPECT_EQ(hit(store, counting(0, 500), "K1"), 500);
  EXPECT_EQ(hit(store, counting(0, 500), "K2"), 0);
  EXPECT_EQ(hit(store, counting(0, 500)), 0);
}

TEST(PrefixCache, HasKeysThatCannotBeForetold) { EXPECT_NE(PrefixIndex(1).root(""), PrefixIndex(1).root("")); }

TEST(PrefixCache, CanBeTurnedOff) {
  StateStore store({.groups = {{16}}, .page_size = kPageSize, .share_prefixes = false});
  compute(store, counting(0, 16));
  EXPECT_EQ(hit(store, counting(0, 16)), 0);
}

TEST(PrefixCache, HitsOnlyWhereTheWindowIsWhole) {
  StateStore store({.groups = {{16}, {.pages = 4, .window = 6}}, .page_size = kPageSize});
  const Tokens tokens = counting(0, 40);
  {
    PageTable table(store, "");
    for (int pages = 1; pages <= 10; ++pages) {
      table.grow_to(pages);
      table.advance(std::span(tokens).first(pages * kPageSize));
      EXPECT_EQ(store.pool(1).held(), std::min(pages, 2));
    }
  }
  EXPECT_EQ(hit(store, tokens), 40);
  EXPECT_EQ(hit(store, counting(0, 35)), 32);
  EXPECT_EQ(hit(store, counting(0, 31)), 0) << "tokens 23 to 27 begin in a page that was evicted";
}

TEST(PagePool, EvictsTheTailOfTheLeastRecentlyUsedChain) {
  StateStore store({.groups = {{6}}, .page_size = kPageSize});
  compute(store, counting(0, 12));
  compute(store, counting(100, 12));
  compute(store, counting(0, 12));
  compute(store, counting(200, 8));
  EXPECT_EQ(hit(store, counting(0, 12)), 12);
  EXPECT_EQ(hit(store, counting(100, 12)), 4);
}

TEST(PagePool, TouchesNewPagesOnlyWhenItMust) {
  StateStore store({.groups = {{1000}}, .page_size = kPageSize, .resident_pages = 8});
  for (int i = 0; i < 100; ++i) EXPECT_THAT(compute(store, counting(100 * i, 10)), testing::Each(testing::Lt(8)));
  EXPECT_EQ(hit(store, counting(9800, 10)), 8);
  EXPECT_THAT(compute(store, counting(-100, 80)), testing::UnorderedElementsAreArray(counting(0, 20)));
}

TEST(PagePool, NeverGivesOutWithdrawnPagesAsPrefixes) {
  StateStore store({.groups = {{4}}, .page_size = kPageSize});
  compute(store, counting(0, 8));
  PageTable table(store, "");
  ASSERT_EQ(match(table, counting(0, 8)), 8);
  table.withdraw();
  EXPECT_EQ(store.pool(0).held(), 2);
  EXPECT_EQ(hit(store, counting(0, 8)), 0);

  compute(store, counting(50, 8));
  store.withdraw_all();
  EXPECT_EQ(hit(store, counting(50, 8)), 0);
}

TEST(PagePool, AlwaysHoldsWhatItsTablesExpect) {
  EXPECT_TRUE(rc::check([](const std::vector<std::uint16_t>& moves) {
    struct Holder {
      Holder(StateStore& store, Tokens all) : table(store, ""), tokens(std::move(all)) {}
      PageTable table;
      Tokens tokens;
    };
    StateStore store({.groups = {{12}}, .page_size = kPageSize, .resident_pages = 6});
    std::map<Page, Tokens> contents;  // The prefix whose end each page holds.
    std::list<Holder> holders;
    for (const std::uint16_t move : moves) {
      const int pages = 1 + move / 8 % 4;
      if (move % 8 < 5 && pages <= store.available()) {
        Tokens tokens;
        for (int page = 0; page < pages; ++page) tokens.insert(tokens.end(), kPageSize, move >> (5 + page) & 1);
        Holder& holder = holders.emplace_back(store, tokens);
        const int borrowed = move % 8 == 0 ? 0 : match(holder.table, tokens) / kPageSize;
        holder.table.grow_to(pages);
        for (int page = borrowed; page < pages; ++page) {
          contents[holder.table.pages(0)[page]].assign(tokens.begin(), tokens.begin() + (page + 1) * kPageSize);
        }
        holder.table.advance(tokens);
      } else if (!holders.empty()) {
        const auto holder = std::next(holders.begin(), move / 8 % std::ssize(holders));
        if (move % 8 == 7) holder->table.withdraw();
        holders.erase(holder);
      }

      std::set<Page> held;
      for (const Holder& holder : holders) {
        auto end = holder.tokens.begin();
        for (const Page page : holder.table.pages(0)) {
          held.insert(page);
          end += kPageSize;
          RC_ASSERT(contents[page] == Tokens(holder.tokens.begin(), end));
        }
      }
      RC_ASSERT(store.pool(0).held() == std::ssize(held));
    }
  }));
}

}  // namespace
}  // namespace bolide
