#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "text/tokenizer/regex.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

// Appends what a character becomes.
using CharacterRule = void (*)(char32_t code, std::string& out);

Rewrite for_each_character(CharacterRule rule) {
  std::array<bool, 0x80> keeps{};
  for (char32_t code = 0; code < keeps.size(); ++code) {
    std::string result;
    rule(code, result);
    keeps[code] = result == std::string(1, static_cast<char>(code));
  }
  return [=](std::string_view text, Rewriter& rewriter) {
    std::string result;
    for (std::size_t position = 0; position < text.size();) {
      const auto [code, size] = character_at(text, position);
      if (code >= keeps.size() || !keeps[code]) {
        result.clear();
        rule(code, result);
        if (result != text.substr(position, size)) rewriter.replace({position, position + size}, result);
      }
      position += size;
    }
  };
}

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_within(char32_t code, std::initializer_list<std::pair<char32_t, char32_t>> ranges) {
  return std::ranges::any_of(ranges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

void lower_case(char32_t code, std::string& out) {
  append_character(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)), out);
  if (code == U'\u0130') append_character(U'\u0307', out);  // The one capital whose lower case is two characters.
}

void drop_marks(char32_t code, std::string& out) {
  const auto category = category_of(code);
  if (category < UTF8PROC_CATEGORY_MN || category > UTF8PROC_CATEGORY_ME) append_character(code, out);
}

void drop_nonspacing_marks(char32_t code, std::string& out) {
  if (category_of(code) != UTF8PROC_CATEGORY_MN) append_character(code, out);
}

void clean_for_bert(char32_t code, std::string& out) {
  const auto category = category_of(code);
  const bool is_control = category >= UTF8PROC_CATEGORY_CC && category <= UTF8PROC_CATEGORY_CO;
  if (code == 0xFFFD || (is_control && code != '\t' && code != '\n' && code != '\r')) return;
  append_character(is_white_space(code) ? ' ' : code, out);
}

void space_ideographs(char32_t code, std::string& out) {
  const bool is_ideograph = is_within(code, {{0x3400, 0x4DBF},
                                             {0x4E00, 0x9FFF},
                                             {0xF900, 0xFAFF},
                                             {0x20000, 0x2A6DF},
                                             {0x2A700, 0x2B81F},
                                             {0x2B920, 0x2CEAF},
                                             {0x2F800, 0x2FA1F}});
  if (is_ideograph) out += ' ';
  append_character(code, out);
  if (is_ideograph) out += ' ';
}

void clean_for_translation(char32_t code, std::string& out) {
  if (is_within(code, {{0x01, 0x08}, {0x0B, 0x0B}, {0x0E, 0x1F}, {0x7F, 0x7F}, {0x8F, 0x8F}, {0x9F, 0x9F}})) return;
  const bool is_blank = is_within(code, {{0x09, 0x0D}, {0x200B, 0x200F}, {0x2028, 0x2029}}) || code == 0x1680 ||
                        code == 0x2581 || code == 0xFEFF || code == 0xFFFD;
  append_character(is_blank ? ' ' : code, out);
}

void spell_character_bytes(char32_t code, std::string& out) {
  std::string bytes;
  append_character(code, bytes);
  for (const char byte : bytes) append_character(kByteAlphabet[byte_of(byte)], out);
}

Rewrite strip_white_space(bool left, bool right) {
  return [=](std::string_view text, Rewriter& rewriter) {
    const std::size_t begin = left ? skip_white_space(text, 0) : 0;
    const std::size_t end = right ? std::max(begin, trailing_white_space(text)) : text.size();
    if (begin > 0) rewriter.replace({0, begin}, "");
    if (end < text.size()) rewriter.replace({end, text.size()}, "");
  };
}

std::optional<std::size_t> shrinkage_of_replace(const Node& stage) {
  const Node pattern = stage["pattern"]["String"];
  const std::size_t size = stage["content"].string().size();
  if (!pattern || size == 0) return std::nullopt;
  return std::max<std::size_t>(1, (pattern.string().size() + size - 1) / size);
}

}  // namespace

Rewrite read_replace(const Node& stage) {
  return [pattern = Regex::read(stage["pattern"]), content = std::string(stage["content"].string())](
             std::string_view text, Rewriter& rewriter) {
    std::vector<ByteRange> matches;
    pattern.find_all(text, matches);
    check_growth(text.size(), matches.size() * content.size());
    for (const ByteRange match : matches) rewriter.replace(match, content);
  };
}

Normalizer::Normalizer(const Node& normalizer) {
  normalizer.for_each_stage("normalizers", [&](std::string_view type, const Node& stage) { read_stage(type, stage); });
}

void Normalizer::read_stage(std::string_view type, const Node& stage) {
  // Three bytes of Kelvin sign become one letter. Composing turns at most seven bytes into two, and compatibility
  // forms of a letter and its marks have at most twice as many.
  constexpr std::size_t kLowerCaseShrinkage = 3;
  constexpr std::size_t kCanonicalShrinkage = 4;
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const UnicodeForm form{.compatibility = type[2] == 'K', .composed = type.back() == 'C'};
    add(to_unicode_form(form), form.compatibility ? 2 * kCanonicalShrinkage : kCanonicalShrinkage);
  } else if (type == "Prepend") {
    add([prefix = std::string(stage["prepend"].string())](std::string_view,
                                                          Rewriter& rewriter) { rewriter.replace({0, 0}, prefix); },
        1);
  } else if (type == "Replace") {
    add(read_replace(stage), shrinkage_of_replace(stage));
  } else if (type == "Lowercase") {
    add(for_each_character(lower_case), kLowerCaseShrinkage);
  } else if (type == "ByteLevel") {
    add(for_each_character(spell_character_bytes), 1);
  } else if (type == "Strip") {
    add(strip_white_space(stage["strip_left"].flag_or(true), stage["strip_right"].flag_or(true)), std::nullopt);
  } else if (type == "StripAccents") {
    add(for_each_character(drop_marks), std::nullopt);
  } else if (type == "Nmt") {
    add(for_each_character(clean_for_translation), std::nullopt);
  } else if (type == "Precompiled") {
    add(read_character_map(stage["precompiled_charsmap"]), std::nullopt);
  } else if (type == "BertNormalizer") {
    read_bert(stage);
  } else {
    fail(ErrorCode::unsupported, "the normalizer \"{:.60}\" is not supported", type);
  }
}

void Normalizer::read_bert(const Node& stage) {
  const bool lowers = stage["lowercase"].flag_or(true);
  if (stage["clean_text"].flag_or(true)) add(for_each_character(clean_for_bert), std::nullopt);
  if (stage["handle_chinese_chars"].flag_or(true)) add(for_each_character(space_ideographs), 1);
  if (stage["strip_accents"].flag_or(lowers)) {
    read_stage("NFD", stage);
    add(for_each_character(drop_nonspacing_marks), std::nullopt);
  }
  if (lowers) read_stage("Lowercase", stage);
}

void Normalizer::add(Rewrite rewrite, std::optional<std::size_t> max_shrinkage) {
  constexpr std::size_t kUselessShrinkage = 1 << 20;
  stages_.push_back(std::move(rewrite));
  if (max_shrinkage_ && max_shrinkage && *max_shrinkage_ < kUselessShrinkage) {
    *max_shrinkage_ *= *max_shrinkage;
  } else {
    max_shrinkage_.reset();
  }
}

void Normalizer::apply(Segment& segment) const {
  const std::size_t original_size = segment.text.size();
  for (const Rewrite& rewrite : stages_) {
    if (segment.text.empty()) return;
    Rewriter rewriter(segment);
    rewrite(segment.text, rewriter);
    rewriter.finish();
    check_growth(original_size, segment.text.size());
  }
}

std::string Normalizer::apply(std::string_view text) const {
  Segment segment{.text = text};
  apply(segment);
  return std::string(segment.text);
}

}  // namespace bolide::tokenization
