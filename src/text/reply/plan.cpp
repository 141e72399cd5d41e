#include "text/reply/plan.h"

namespace bolide::reply {

std::string Plan::marked(std::string_view text, bool all) const {
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view longest;
    for (const MarkerToken& marker : markers) {
      if ((all || marker.is_marked) && marker.name.size() > longest.size() && rest.starts_with(marker.name)) {
        longest = marker.name;
      }
    }
    const std::size_t plain = rest[0] == kTokenBegin ? rest.find(kTokenEnd) + 1 : 1;
    result += longest.empty() ? std::string(rest.substr(0, plain)) : mark(longest);
    rest.remove_prefix(longest.empty() ? plain : longest.size());
  }
  return result;
}

}  // namespace bolide::reply
