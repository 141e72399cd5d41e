#include "runtime/program.h"

#include <algorithm>

namespace bolide {

std::vector<StateGroup> Program::groups() const {
  std::vector<StateGroup> groups;
  for (const StateSpec& state : states) {
    auto group = std::ranges::find(groups, state.shape.window, &StateGroup::window);
    if (group == groups.end()) group = groups.insert(group, {.window = state.shape.window});
    group->page_bytes += state.bytes_per_token() * page_size;
  }
  const auto reach = [](const StateGroup& group) { return group.window == 0 ? INT32_MAX : group.window; };
  if (!groups.empty()) std::ranges::max_element(groups, {}, reach)->is_widest = true;
  return groups;
}

std::int64_t Program::cache_bytes(CachePages pages) const {
  std::int64_t bytes = 0;
  for (const StateGroup& group : groups()) bytes += group.page_bytes * pages.of(group);
  return bytes;
}

}  // namespace bolide
