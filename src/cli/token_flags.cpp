#include "cli/token_flags.h"

#include <charconv>

namespace bolide::cli {
namespace {

bool parse_whole(std::string_view text, auto& number) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

std::optional<std::vector<Token>> parse_token_list(std::string_view text) {
  for (std::vector<Token> tokens;;) {
    const std::size_t comma = text.find(',');
    if (!parse_whole(text.substr(0, comma), tokens.emplace_back())) return std::nullopt;
    if (comma == std::string_view::npos) return tokens;
    text.remove_prefix(comma + 1);
  }
}

std::optional<TokenBias> parse_token_bias(std::string_view text) {
  const std::size_t equals = text.find('=');
  TokenBias entry;
  const bool is_valid = equals != std::string_view::npos && parse_whole(text.substr(0, equals), entry.id) &&
                        parse_whole(text.substr(equals + 1), entry.bias);
  return is_valid ? std::optional(entry) : std::nullopt;
}

}  // namespace bolide::cli
