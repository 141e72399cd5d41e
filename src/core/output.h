// Puts the Outputs of one request together.
#pragma once

#include <algorithm>
#include <iterator>

#include "bolide/request.h"

namespace bolide {

// `part` is the request's next Output, and holds no error.
inline void join_output(Output& whole, Output&& part) {
  std::ranges::move(part.prompt, std::back_inserter(whole.prompt));
  std::ranges::move(part.tokens, std::back_inserter(whole.tokens));
  whole.prompt_text += part.prompt_text;
  whole.text += part.text;
  whole.usage = part.usage;
  whole.finish = part.finish;
}

}  // namespace bolide
