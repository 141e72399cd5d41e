// All that is settled about one reply before it begins.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bolide/request.h"
#include "text/reply/syntax.h"
#include "text/reply/tools.h"

namespace bolide::reply {

struct MarkerToken {
  Token id = 0;
  std::string name;
  // If not, it reaches the parser as ordinary text, because the model may also spell it out.
  bool is_marked = true;
};

enum class ReasoningState { may_open, open, closed };

struct Plan {
  // In marked text.
  CallSyntax calls;
  std::optional<ReasoningSyntax> reasoning;
  std::vector<MarkerToken> markers;

  ReasoningState start = ReasoningState::closed;  // As the prompt leaves it.
  Tools tools;                                    // Those that may be called.
  bool continues_message = false;
  bool requires_call = false;
  bool is_single = false;  // The reply ends with its first call.
  int earlier_calls = 0;   // In the conversation.

  // Whether the whole reply is content.
  bool is_plain() const { return start == ReasoningState::closed && tools.empty() && !calls.has_channels(); }
  // Puts the marks around each marker that the text names. With `all`, around those that are not `is_marked` too.
  std::string marked(std::string_view text, bool all = false) const;
};

}  // namespace bolide::reply
