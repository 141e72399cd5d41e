#include "server/http/identifiers.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "core/error.h"

namespace bolide::server {

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (getentropy(bytes.data(), count) != 0) fail(ErrorCode::internal, "the system gave no random bytes");
  return bytes;
}

std::string hex_of(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex += {kDigits[byte >> 4], kDigits[byte & 15]};
  return hex;
}

std::string request_id(std::string_view given) {
  constexpr std::size_t kLongest = 128;
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) ||
           std::string_view("-_.:=/+").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  const bool usable = !given.empty() && given.size() <= kLongest && std::ranges::all_of(given, is_plain);
  return usable ? std::string(given) : hex_of(random_bytes(16));
}

}  // namespace bolide::server
