// A pattern compiled to machine code by PCRE2. It may be used from any number of threads.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/prompt_text.h"
#include "text/tokenizer/document.h"

struct pcre2_real_code_8;

namespace bolide::tokenization {

class Regex {
 public:
  // In PCRE2's syntax.
  explicit Regex(std::string_view pattern);
  static bool is_valid(std::string_view pattern);
  static Regex literal(std::string_view text);
  // From {"String": ...} or {"Regex": ...}.
  static Regex read(const Node& pattern);

  // Replaces `matches` with those in the text, which must be valid UTF-8. An empty match never directly follows another
  // match.
  void find_all(std::string_view text, std::vector<ByteRange>& matches) const;

 private:
  std::shared_ptr<const pcre2_real_code_8> code_;
};

}  // namespace bolide::tokenization
