#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <list>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "cache/page_pool.h"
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

// Runs a sequence to its end, and returns its pages.
std::vector<Page> compute(PagePool& pool, const Tokens& tokens, const std::string& salt = "") {
  PageTable table(pool, salt);
  table.match(tokens);
  table.grow_to(static_cast<int>(divide_up(tokens.size(), kPageSize)));
  table.publish(tokens);
  return {table.pages().begin(), table.pages().end()};
}

int hit(PagePool& pool, const Tokens& tokens, const std::string& salt = "") {
  return PageTable(pool, salt).match(tokens);
}

TEST(PrefixCache, MatchesWholePagesOfTheWholePrefix) {
  PagePool pool({.pages = 16, .page_size = kPageSize});
  compute(pool, counting(0, 14));
  EXPECT_EQ(hit(pool, counting(0, 20)), 12);
  EXPECT_EQ(hit(pool, counting(0, 7)), 4);
  EXPECT_EQ(hit(pool, counting(4, 8)), 0) << "the same tokens at another position";
  EXPECT_EQ(hit(pool, {0, 1, 2, 3, 4, 5, 6, 99, 8, 9, 10, 11}), 4);
  EXPECT_EQ(pool.held(), 0);
}

TEST(PrefixCache, KeepsSaltsApart) {
  PagePool pool({.pages = 256, .page_size = kPageSize});
  compute(pool, counting(0, 500), "K1");
  EXPECT_EQ(hit(pool, counting(0, 500), "K1"), 500);
  EXPECT_EQ(hit(pool, counting(0, 500), "K2"), 0);
  EXPECT_EQ(hit(pool, counting(0, 500)), 0);
}

TEST(PrefixCache, HasKeysThatCannotBeForetold) { EXPECT_NE(PrefixIndex(1).root(""), PrefixIndex(1).root("")); }

TEST(PrefixCache, CanBeTurnedOff) {
  PagePool pool({.pages = 16, .page_size = kPageSize, .share_prefixes = false});
  compute(pool, counting(0, 16));
  EXPECT_EQ(hit(pool, counting(0, 16)), 0);
}

TEST(PagePool, EvictsTheTailOfTheLeastRecentlyUsedChain) {
  PagePool pool({.pages = 6, .page_size = kPageSize});
  compute(pool, counting(0, 12));
  compute(pool, counting(100, 12));
  compute(pool, counting(0, 12));
  compute(pool, counting(200, 8));
  EXPECT_EQ(hit(pool, counting(0, 12)), 12);
  EXPECT_EQ(hit(pool, counting(100, 12)), 4);
}

TEST(PagePool, TouchesNewPagesOnlyWhenItMust) {
  PagePool pool({.pages = 1000, .page_size = kPageSize, .resident_pages = 8});
  for (int i = 0; i < 100; ++i) EXPECT_THAT(compute(pool, counting(100 * i, 10)), testing::Each(testing::Lt(8)));
  EXPECT_EQ(hit(pool, counting(9800, 10)), 8);
  EXPECT_THAT(compute(pool, counting(-100, 80)), testing::UnorderedElementsAreArray(counting(0, 20)));
}

TEST(PagePool, NeverGivesOutWithdrawnPagesAsPrefixes) {
  PagePool pool({.pages = 4, .page_size = kPageSize});
  compute(pool, counting(0, 8));
  PageTable table(pool, "");
  ASSERT_EQ(table.match(counting(0, 8)), 8);
  table.withdraw();
  EXPECT_EQ(pool.held(), 2);
  EXPECT_EQ(hit(pool, counting(0, 8)), 0);

  compute(pool, counting(50, 8));
  pool.withdraw_all();
  EXPECT_EQ(hit(pool, counting(50, 8)), 0);
}

TEST(PagePool, AlwaysHoldsWhatItsTablesExpect) {
  EXPECT_TRUE(rc::check([](const std::vector<std::uint16_t>& moves) {
    struct Holder {
      Holder(PagePool& pool, Tokens all) : table(pool, ""), tokens(std::move(all)) {}
      PageTable table;
      Tokens tokens;
    };
    PagePool pool({.pages = 12, .page_size = kPageSize, .resident_pages = 6});
    std::map<Page, Tokens> contents;  // The prefix whose end each page holds.
    std::list<Holder> holders;
    for (const std::uint16_t move : moves) {
      const int pages = 1 + move / 8 % 4;
      if (move % 8 < 5 && pages <= pool.available()) {
        Tokens tokens;
        for (int page = 0; page < pages; ++page) tokens.insert(tokens.end(), kPageSize, move >> (5 + page) & 1);
        Holder& holder = holders.emplace_back(pool, tokens);
        const int borrowed = move % 8 == 0 ? 0 : holder.table.match(tokens) / kPageSize;
        holder.table.grow_to(pages);
        for (int page = borrowed; page < pages; ++page) {
          contents[holder.table.pages()[page]].assign(tokens.begin(), tokens.begin() + (page + 1) * kPageSize);
        }
        holder.table.publish(tokens);
      } else if (!holders.empty()) {
        const auto holder = std::next(holders.begin(), move / 8 % std::ssize(holders));
        if (move % 8 == 7) holder->table.withdraw();
        holders.erase(holder);
      }

      std::set<Page> held;
      for (const Holder& holder : holders) {
        auto end = holder.tokens.begin();
        for (const Page page : holder.table.pages()) {
          held.insert(page);
          end += kPageSize;
          RC_ASSERT(contents[page] == Tokens(holder.tokens.begin(), end));
        }
      }
      RC_ASSERT(pool.held() == std::ssize(held));
    }
  }));
}

}  // namespace
}  // namespace bolide
