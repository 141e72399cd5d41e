// NFC, NFD, NFKC and NFKD, one cluster of a starter and its marks at a time. utf8proc's own whole-string functions
// would lose track of positions, and take quadratic time to order a long run of marks.
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

// Whether it can be reordered or composed with what comes before: marks, and Hangul's vowels and final consonants.
bool attaches(utf8proc_int32_t code) {
  const auto category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME) || (code >= 0x1161 && code <= 0x1175) ||
         (code >= 0x11A8 && code <= 0x11C2);
}

void order_marks(Codes& codes) {
  const auto is_starter = [](utf8proc_int32_t code) { return combining_class(code) == 0; };
  for (auto begin = codes.begin(); begin != codes.end();) {
    begin = std::find_if_not(begin, codes.end(), is_starter);
    const auto end = std::find_if(begin, codes.end(), is_starter);
    if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, combining_class);
    begin = end;
  }
}

class FormRewriter {
 public:
  FormRewriter(UnicodeForm form, std::string_view text, Rewriter& rewriter)
      : form_(form), text_(text), rewriter_(rewriter) {}

  void run() {
    const auto options = utf8proc_option_t(UTF8PROC_DECOMPOSE | (form_.compatibility ? UTF8PROC_COMPAT : 0));
    const auto is_ascii = [&](std::size_t at) { return at >= text_.size() || byte_of(text_[at]) < 0x80; };
    for (std::size_t position = 0; position < text_.size();) {
      if (is_ascii(position)) {
        end_cluster(position);
        while (position + 1 < text_.size() && is_ascii(position + 1)) ++position;
      }
      const auto [code, size] = character_at(text_, position);
      std::array<utf8proc_int32_t, kLongestDecomposition> parts;
      const auto count =
          utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(), options, nullptr);
      if (!attaches(parts[0])) end_cluster(position);
      if (cluster_.empty()) begin_ = position;
      is_plain_ = cluster_.empty() && count == 1 && static_cast<char32_t>(parts[0]) == code;
      cluster_.insert(cluster_.end(), parts.begin(), parts.begin() + count);
      position += size;
    }
    end_cluster(text_.size());
  }

 private:
  // Of U+FDFA. Unicode promises that none will be longer.
  static constexpr std::size_t kLongestDecomposition = 18;

  void end_cluster(std::size_t end) {
    if (!cluster_.empty() && !is_plain_) {
      order_marks(cluster_);
      if (form_.composed) {
        const auto options = utf8proc_option_t(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        cluster_.resize(utf8proc_normalize_utf32(cluster_.data(), std::ssize(cluster_), options));
      }
      result_.clear();
      for (const utf8proc_int32_t code : cluster_) append_character(code, result_);
      replace_difference(text_.substr(begin_, end - begin_));
    }
    cluster_.clear();
  }

  // A user's marks must not draw the last character of a template's control token into their literal range.
  void replace_difference(std::string_view old) {
    if (old == result_) return;
    std::size_t same = std::ranges::mismatch(old, result_).in1 - old.begin();
    while (is_continuation(result_[same])) --same;
    rewriter_.replace({begin_ + same, begin_ + old.size()}, std::string_view(result_).substr(same));
  }

  UnicodeForm form_;
  std::string_view text_;
  Rewriter& rewriter_;
  Codes cluster_;  // Decomposed.
  std::size_t begin_ = 0;
  bool is_plain_ = true;  // The cluster is one character with no decomposition.
  std::string result_;
};

}  // namespace

Rewrite to_unicode_form(UnicodeForm form) {
  return [form](std::string_view text, Rewriter& rewriter) { FormRewriter(form, text, rewriter).run(); };
}

}  // namespace bolide::tokenization
