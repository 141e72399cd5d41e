#include "text/chat/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"

namespace bolide::jinja {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool is_cased(char32_t code) {
  const auto category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_LT;
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

void append_lower(std::string& out, std::string_view text, Character character) {
  if (character.code == U'İ') {
    out += "i\u0307";
    return;
  }
  const bool final_sigma = character.code == U'Σ' && character.begin > 0 &&
                           is_cased(character_before(text, character.begin).code) &&
                           (character.end == text.size() || !is_cased(character_at(text, character.end).code));
  append_character(out, final_sigma ? U'ς' : utf8proc_tolower(character.code));
}

// utf8proc maps one character to one. Those that Python expands, such as ß, are those whose case folding expands.
void append_upper(std::string& out, char32_t code, bool title) {
  std::array<utf8proc_int32_t, 4> folded{};
  auto count = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count <= 1 || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
    folded[0] = code;
    count = 1;
  }
  append_character(out, title ? utf8proc_totitle(folded[0]) : utf8proc_toupper(folded[0]));
  for (int i = 1; i < count; ++i) append_character(out, title ? folded[i] : utf8proc_toupper(folded[i]));
}

// The next place to cut `rest`, seen from `side`. It is empty if there is none.
ByteRange find_cut(std::string_view rest, const Text* separator, Side side) {
  if (separator) {
    const std::size_t at = side == Side::left ? find_text(rest, separator->view()) : rest.rfind(separator->view());
    return at == std::string_view::npos ? ByteRange{} : ByteRange{at, at + separator->size()};
  }
  for (std::size_t seen = 0; seen < rest.size();) {
    const Character next = side == Side::left ? character_at(rest, seen) : character_before(rest, rest.size() - seen);
    if (is_space(next.code)) return {skip_spaces_backward(rest.substr(0, next.end)), skip_spaces(rest, next.begin)};
    seen += next.end - next.begin;
  }
  return {};
}

}  // namespace

void check_item_count(std::size_t count) {
  if (count > kMaxItems) fail(ErrorCode::invalid_argument, "a list exceeds the limit of {} items", kMaxItems);
}

void Text::append(std::string_view bytes, bool literal) {
  const std::size_t begin = size(), end = begin + bytes.size();
  if (end > kMaxTextBytes) fail(ErrorCode::invalid_argument, "text exceeds the limit of {} bytes", kMaxTextBytes);
  content_.text += bytes;
  if (!literal || bytes.empty()) return;
  if (content_.literal.empty() || content_.literal.back().end != begin) content_.literal.push_back({begin, end});
  content_.literal.back().end = end;
}

void Text::append(const Text& other, std::size_t begin, std::size_t end) {
  auto range = std::ranges::upper_bound(other.literal(), begin, {}, &ByteRange::end);
  for (; range != other.literal().end() && range->begin < end; ++range) {
    const std::size_t first = std::max(begin, range->begin), last = std::min(end, range->end);
    append(other.view().substr(begin, first - begin));
    append(other.view().substr(first, last - first), true);
    begin = last;
  }
  append(other.view().substr(begin, end - begin));
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  Text result;
  if (begin < end) result.append(*this, begin, end);
  return result;
}

Character character_at(std::string_view text, std::size_t begin) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data() + begin);
  utf8proc_int32_t code = *bytes;
  const auto length = code < 0x80 ? 1 : utf8proc_iterate(bytes, text.size() - begin, &code);
  if (length < 0) return {kReplacement, begin, begin + 1};
  return {static_cast<char32_t>(code), begin, begin + length};
}

Character character_before(std::string_view text, std::size_t end) {
  std::size_t begin = end - 1;
  while (begin > 0 && end - begin < 4 && (text[begin] & 0xC0) == 0x80) --begin;
  const Character character = character_at(text, begin);
  return character.end == end ? character : Character{kReplacement, end - 1, end};
}

std::size_t count_characters(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); at = character_at(text, at).end) ++count;
  return count;
}

std::size_t offset_of_character(std::string_view text, std::size_t index) {
  std::size_t at = 0;
  for (; index > 0 && at < text.size(); --index) at = character_at(text, at).end;
  return at;
}

void append_character(std::string& out, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  out.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

bool is_space(char32_t code) {
  return code == ' ' || code == '\t' || code == 0x1F || is_line_break(code) ||
         (code >= 0x80 && utf8proc_category(code) == UTF8PROC_CATEGORY_ZS);
}

bool is_printable(char32_t code) {
  const char major = *utf8proc_category_string(code);
  return code == ' ' || (major != 'C' && major != 'Z');
}

std::size_t skip_spaces(std::string_view text, std::size_t begin) {
  while (begin < text.size() && is_space(character_at(text, begin).code)) begin = character_at(text, begin).end;
  return begin;
}

std::size_t skip_spaces_backward(std::string_view text) {
  std::size_t end = text.size();
  while (end > 0 && is_space(character_before(text, end).code)) end = character_before(text, end).begin;
  return end;
}

std::size_t find_text(std::string_view text, std::string_view needle, std::size_t begin) {
  const void* found = memmem(text.data() + begin, text.size() - begin, needle.data(), needle.size());
  return found ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

Text rewrite_characters(const Text& text, const std::function<bool(Character, std::string&)>& rewrite) {
  Text result;
  std::string replacement;
  std::size_t copied = 0;
  auto range = text.literal().begin();
  for (std::size_t at = 0; at < text.size();) {
    const Character character = character_at(text.view(), at);
    at = character.end;
    replacement.clear();
    if (!rewrite(character, replacement)) continue;
    while (range != text.literal().end() && range->end <= character.begin) ++range;
    if (copied < character.begin) result.append(text, copied, character.begin);
    result.append(replacement, range != text.literal().end() && range->begin < character.end);
    copied = at;
  }
  result.append(text, copied, text.size());
  return result;
}

Text change_case(const Text& text, Case style) {
  bool upper = style != Case::lower;
  return rewrite_characters(text, [&](Character character, std::string& out) {
    const char32_t code = character.code;
    if (upper) append_upper(out, code, style == Case::capitalized || style == Case::title);
    if (!upper) append_lower(out, text.view(), character);
    if (style == Case::capitalized) upper = false;
    if (style == Case::title) upper = !is_cased(code);
    if (style == Case::words) upper = is_space(code) || std::u32string_view(U"-({[<").find(code) != std::string::npos;
    return code != kReplacement;
  });
}

Text escape_html(const Text& text) {
  return rewrite_characters(text, [](Character character, std::string& out) {
    switch (character.code) {
      case '&': out = "&amp;"; return true;
      case '<': out = "&lt;"; return true;
      case '>': out = "&gt;"; return true;
      case '"': out = "&#34;"; return true;
      case '\'': out = "&#39;"; return true;
      default: return false;
    }
  });
}

Text strip(const Text& text, const Text* characters, Side side) {
  const std::string_view view = text.view();
  const auto strips = [&](Character character) {
    if (!characters) return is_space(character.code);
    return find_text(characters->view(), view.substr(character.begin, character.end - character.begin)) != view.npos;
  };
  std::size_t begin = 0, end = view.size();
  while (side != Side::right && begin < end && strips(character_at(view, begin))) begin = character_at(view, begin).end;
  while (side != Side::left && begin < end && strips(character_before(view, end))) {
    end = character_before(view, end).begin;
  }
  return text.slice(begin, end);
}

std::vector<Text> split(const Text& text, const Text* separator, std::size_t limit, Side side) {
  if (separator && separator->size() == 0) fail(ErrorCode::invalid_argument, "cannot split at an empty separator");
  std::size_t begin = !separator && side == Side::left ? skip_spaces(text.view(), 0) : 0;
  std::size_t end = !separator && side == Side::right ? skip_spaces_backward(text.view()) : text.size();
  std::vector<Text> parts;
  while (parts.size() < limit) {
    const ByteRange cut = find_cut(text.view().substr(begin, end - begin), separator, side);
    if (cut.begin == cut.end) break;
    if (side == Side::left) {
      parts.push_back(text.slice(begin, begin + cut.begin));
      begin += cut.end;
    } else {
      parts.push_back(text.slice(cut.end, end));
      end = cut.begin;
    }
    check_item_count(parts.size());
  }
  if (separator || begin < end) parts.push_back(text.slice(begin, end));
  if (side == Side::right) std::ranges::reverse(parts);
  return parts;
}

std::vector<Text> split_lines(const Text& text, bool keep_ends) {
  std::vector<Text> lines;
  std::size_t begin = 0;
  for (std::size_t at = 0; at < text.size();) {
    const Character character = character_at(text.view(), at);
    at = text.view().substr(at).starts_with("\r\n") ? at + 2 : character.end;
    if (!is_line_break(character.code)) continue;
    lines.push_back(text.slice(begin, keep_ends ? at : character.begin));
    check_item_count(lines.size());
    begin = at;
  }
  if (begin < text.size()) lines.push_back(text.slice(begin, text.size()));
  return lines;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, std::size_t limit) {
  Text result;
  std::size_t copied = 0;
  for (std::size_t from = 0; limit > 0; --limit) {
    const std::size_t at = find_text(text.view(), old, from);
    if (at == std::string_view::npos) break;
    result.append(text, copied, at);
    result.append(replacement);
    copied = at + old.size();
    if (at == text.size()) break;
    from = old.empty() ? character_at(text.view(), at).end : copied;
  }
  result.append(text, copied, text.size());
  return result;
}

}  // namespace bolide::jinja
