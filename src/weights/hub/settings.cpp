#include "weights/hub/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "core/error.h"
#include "core/file.h"

namespace bolide::hub {
namespace {

constexpr long kDefaultStallSeconds = 30;

std::string variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

std::filesystem::path path_variable(const char* name, const std::filesystem::path& otherwise) {
  const std::string path = variable(name, otherwise);
  if (path != "~" && !path.starts_with("~/")) return path;
  return variable("HOME", ".") + path.substr(1);
}

std::string clean_token(std::string_view token) {
  constexpr std::string_view kSpaces = " \t\r\n";
  if (token.starts_with("\xEF\xBB\xBF")) token.remove_prefix(3);
  token = token.substr(0, token.find_last_not_of(kSpaces) + 1);
  if (!token.empty()) token.remove_prefix(token.find_first_not_of(kSpaces));
  if (!std::ranges::all_of(token, [](unsigned char byte) { return std::isgraph(byte); })) {
    fail(ErrorCode::invalid_argument,
         "the Hub token in HF_TOKEN or the token file must be one word of printable ASCII");
  }
  return std::string(token);
}

bool is_true(std::string value) {
  for (char& letter : value) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

}  // namespace

Settings settings_from_environment() {
  const auto home = path_variable("HF_HOME", path_variable("XDG_CACHE_HOME", "~/.cache") / "huggingface");
  const auto token_file = path_variable("HF_TOKEN_PATH", home / "token");
  std::string token = variable("HF_TOKEN", variable("HUGGING_FACE_HUB_TOKEN"));
  if (token.empty() && access(token_file.c_str(), R_OK) == 0) token = read_file(token_file);
  const std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  const long stall_seconds = std::atol(variable("HF_HUB_DOWNLOAD_TIMEOUT").c_str());
  return {.cache = path_variable("HF_HUB_CACHE", path_variable("HUGGINGFACE_HUB_CACHE", home / "hub")),
          .endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1),
          .token = clean_token(token),
          .certificates = variable("SSL_CERT_FILE"),
          .offline = is_true(variable("HF_HUB_OFFLINE", variable("TRANSFORMERS_OFFLINE"))),
          .stall_seconds = stall_seconds > 0 ? stall_seconds : kDefaultStallSeconds};
}

}  // namespace bolide::hub
