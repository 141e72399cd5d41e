#include "runtime/shared_prefixes.h"

#include <algorithm>
#include <span>
#include <vector>

namespace bolide {
namespace {

// Below these, merging the partial results costs more than the reading that is saved.
constexpr int kShortestSharedTokens = 256;
constexpr std::int64_t kFewestSavedTokens = 16384;

struct Sharer {
  Span* span;
  std::span<const std::int32_t> full_pages;
  std::int32_t next_page = 0;
};

struct SharingGroup {
  std::span<Sharer> members;
  int pages;
};

// The spans have their first `depth` pages in common. Adds the best groups among those that have more in common, and
// returns the pages that these save.
std::int64_t find_groups(std::span<Sharer> spans, std::size_t depth, std::vector<SharingGroup>& groups) {
  for (Sharer& span : spans) span.next_page = depth < span.full_pages.size() ? span.full_pages[depth] : -1;
  std::ranges::sort(spans, {}, &Sharer::next_page);
  std::int64_t saved = 0;
  for (auto first = spans.begin(), end = first; first != spans.end(); first = end) {
    end = std::find_if(first, spans.end(), [&](const Sharer& span) { return span.next_page != first->next_page; });
    if (end - first < 2 || first->next_page < 0) continue;
    const std::span members(first, end);
    std::span<const std::int32_t> common = first->full_pages.subspan(depth);
    for (const Sharer& member : members) {
      common = {common.begin(), std::ranges::mismatch(common, member.full_pages.subspan(depth)).in1};
    }
    const auto pages = static_cast<int>(depth + common.size());
    const std::size_t groups_before = groups.size();
    const std::int64_t together = pages * (std::ssize(members) - 1), apart = find_groups(members, pages, groups);
    if (together >= apart) {
      groups.resize(groups_before);
      groups.push_back({members, pages});
    }
    saved += std::max(together, apart);
  }
  return saved;
}

}  // namespace

bool mark_shared_prefixes(Step& step, int page_size) {
  std::vector<Sharer> candidates;
  std::int64_t tokens = 0;
  for (Span& span : std::span(const_cast<Span*>(step.spans()), step.span_count)) {
    if (span.rows > 1 || span.dropped > 0 || span.position < kShortestSharedTokens) continue;
    candidates.push_back(
        {&span, {step.pages() + span.first_page, static_cast<std::size_t>(span.position / page_size)}});
    tokens += span.position;
  }
  if (tokens <= kFewestSavedTokens) return false;

  // A page holds what follows from all those before it, so spans with one page in common have all the earlier ones too.
  std::vector<SharingGroup> groups;
  const int first_compared = std::max(1, kShortestSharedTokens / page_size) - 1;
  if (find_groups(candidates, first_compared, groups) * page_size < kFewestSavedTokens) return false;
  std::int32_t place = 0;
  for (const auto& [members, pages] : groups) {
    for (const Sharer& member : members) member.span->shared = {.pages = pages, .place = place++};
    members.front().span->shared.spans = static_cast<std::int32_t>(members.size());
  }
  return true;
}

}  // namespace bolide
