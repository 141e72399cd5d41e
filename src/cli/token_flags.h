// The values of flags that name token ids. Each parser gives nothing for a malformed text.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "bolide/request.h"

namespace bolide::cli {

// "ID,ID,..."
std::optional<std::vector<Token>> parse_token_list(std::string_view text);
// "ID=BIAS"
std::optional<TokenBias> parse_token_bias(std::string_view text);

}  // namespace bolide::cli
