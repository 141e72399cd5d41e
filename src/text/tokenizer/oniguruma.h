// The patterns in tokenizer.json are written for Oniguruma's Ruby syntax, which PCRE2 would read differently in places.
#pragma once

#include <string>
#include <string_view>

namespace bolide::tokenization {

// What \w means there, as the inside of a character class.
inline constexpr std::string_view kWordClass = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";

// A PCRE2 pattern with the same meaning. Refuses what it cannot express.
std::string translate_oniguruma(std::string_view pattern);

}  // namespace bolide::tokenization
