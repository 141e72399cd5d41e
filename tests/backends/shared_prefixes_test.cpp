#include "runtime/shared_prefixes.h"

#include <gmock/gmock.h>

#include <map>

#include "runtime/step_plan.h"

namespace bolide::test {
namespace {

constexpr int kPageTokens = 64;

// A table is made of runs of pages, each given by its first page and their number.
using Runs = std::vector<std::pair<int, int>>;

class SharedPrefixes : public testing::Test {
 protected:
  // Adds `count` spans that go on from `runs` with two pages of their own.
  void add(int count, const Runs& runs, int rows = 1) {
    for (int i = 0; i < count; ++i) {
      std::vector<std::int32_t> table;
      for (const auto& [first, pages] : runs) {
        for (int page = 0; page < pages; ++page) table.push_back(first + page);
      }
      table.insert(table.end(), {next_own_page_++, next_own_page_++});
      plan_.add({.position = static_cast<int>(table.size() - 1) * kPageTokens}, std::vector<std::int32_t>(rows), table);
    }
  }

  // Each span's shared pages, after a check that the groups are laid out as kernels expect.
  std::vector<int> shared_pages() const {
    std::vector<Step> memory(plan_.header().bytes() / sizeof(Step) + 1);
    plan_.write(reinterpret_cast<std::byte*>(memory.data()));
    const bool shares = mark_shared_prefixes(memory.front(), kPageTokens);
    const Step& step = memory.front();
    std::vector<int> pages;
    std::map<int, const Span*> by_place;
    for (const Span& span : std::span(step.spans(), step.span_count)) {
      pages.push_back(span.shared.pages);
      EXPECT_TRUE(span.shared.pages == 0 || by_place.emplace(span.shared.place, &span).second);
    }
    EXPECT_EQ(shares, !by_place.empty());
    const auto prefix = [&](const Span* span) {
      return std::vector(step.pages() + span->first_page, step.pages() + span->first_page + span->shared.pages);
    };
    for (int place = 0; place < std::ssize(by_place);) {
      const Span* first = by_place.at(place++);
      EXPECT_GE(first->shared.spans, 2);
      for (int i = 1; i < first->shared.spans; ++i, ++place) {
        EXPECT_EQ(by_place.at(place)->shared.spans, 0);
        EXPECT_EQ(prefix(by_place.at(place)), prefix(first));
      }
    }
    return pages;
  }

 private:
  StepPlan plan_;
  int next_own_page_ = 100'000;
};

TEST_F(SharedPrefixes, GroupDecodingRowsWhereverTheyLieInTheStep) {
  for (int round = 0; round < 2; ++round) {
    add(1, {{0, 200}});
    add(1, {{1000, 300}});
    add(1, {{2000 + 500 * round, 300}});
  }
  add(1, {{0, 200}}, /*rows=*/2);
  EXPECT_THAT(shared_pages(), testing::ElementsAre(200, 300, 0, 200, 300, 0, 0));
}

TEST_F(SharedPrefixes, AreTheLongDocumentsAfterAShortPreamble) {
  add(2, {{0, 10}, {100, 200}});
  add(2, {{0, 10}, {500, 100}});
  add(1, {{0, 10}});
  EXPECT_THAT(shared_pages(), testing::ElementsAre(210, 210, 110, 110, 0));
}

TEST_F(SharedPrefixes, AreTheLongPreambleBeforeShortQuestions) {
  add(2, {{0, 200}, {1000, 10}});
  add(2, {{0, 200}, {2000, 10}});
  EXPECT_THAT(shared_pages(), testing::Each(200));
}

TEST_F(SharedPrefixes, AreNotWorthItIfShortOrFew) {
  add(500, {{0, 3}});
  add(3, {{10, 20}});
  EXPECT_THAT(shared_pages(), testing::Each(0));
}

}  // namespace
}  // namespace bolide::test
