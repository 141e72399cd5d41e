#include "weights/quantized/pattern.h"

#include <fnmatch.h>

#include <memory>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/error.h"

namespace bolide {

NamePattern glob_pattern(std::string glob) {
  return [glob = std::move(glob)](const std::string& path) { return fnmatch(glob.c_str(), path.c_str(), 0) == 0; };
}

NamePattern regex_pattern(const std::string& regex, const std::string& what) {
  const std::string limited = "(*LIMIT_MATCH=100000)" + regex;
  int error = 0;
  PCRE2_SIZE place = 0;
  const std::shared_ptr<pcre2_code> code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(limited.data()), limited.size(),
                                                       PCRE2_ANCHORED, &error, &place, nullptr),
                                         pcre2_code_free);
  if (!code) fail(ErrorCode::corrupt, "{} holds {:.100}, which is not a regular expression", what, regex);
  return [=](const std::string& path) {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                               pcre2_match_data_free);
    const int result =
        pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(path.data()), path.size(), 0, 0, match.get(), nullptr);
    if (result < PCRE2_ERROR_NOMATCH) {
      fail(ErrorCode::unsupported, "{} holds {:.100}, which takes too long to match with {}", what, regex, path);
    }
    return result >= 0;
  };
}

}  // namespace bolide
