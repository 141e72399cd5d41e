#include "server/keys.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include <algorithm>

#include "core/error.h"

namespace bolide::server {
namespace {

std::string_view without_spaces(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  return text.substr(std::min(text.find_first_not_of(kSpaces), text.size()));
}

std::array<unsigned char, 32> digest_of(std::string_view key) {
  std::array<unsigned char, 32> digest;
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  const bool is_bearer =
      authorization.size() > kScheme.size() && strncasecmp(authorization.data(), kScheme.data(), kScheme.size()) == 0;
  return is_bearer ? without_spaces(authorization.substr(kScheme.size())) : "";
}

}  // namespace

Keys::Keys(std::span<const std::string> keys) {
  for (const std::string& given : keys) {
    const std::string_view key = without_spaces(given);
    if (key.empty() || std::ranges::any_of(key, [](char letter) { return letter < ' ' || letter > '~'; })) {
      fail(ErrorCode::invalid_argument, "a key must be printable ASCII, and not empty");
    }
    digests_.push_back(digest_of(key));
  }
}

std::optional<std::size_t> Keys::find(const HttpRequest& request) const {
  std::optional<std::size_t> found;
  for (const std::string_view key : {request.header("x-api-key"), bearer_token(request.header("authorization"))}) {
    if (key.empty() || empty()) continue;
    const auto digest = digest_of(key);
    for (std::size_t index = 0; index < digests_.size(); ++index) {
      if (CRYPTO_memcmp(digest.data(), digests_[index].data(), digest.size()) == 0) found = index;
    }
  }
  return found;
}

}  // namespace bolide::server
