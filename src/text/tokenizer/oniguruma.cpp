#include "text/tokenizer/oniguruma.h"

#include <vector>

#include "core/error.h"
#include "text/tokenizer/regex.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

class PatternTranslator {
 public:
  explicit PatternTranslator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string translate() && {
    while (!rest_.empty()) {
      if (take_if(")")) {
        close_group();
      } else if (!take_interval()) {
        if (rest_.find_first_of("*+?") != 0) atom_ = out_.size();
        take_atom();
      }
    }
    return std::move(out_);
  }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    fail(ErrorCode::unsupported, "{} is not supported in the pattern {:.200}", what, pattern_);
  }

  std::string_view take(std::size_t size) {
    if (size > rest_.size()) fail(ErrorCode::corrupt, "the pattern {:.200} ends too soon", pattern_);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view take_character() { return take(rest_.empty() ? 1 : character_at(rest_, 0).size); }

  std::string_view take_until(char end) {
    const std::string_view taken = take(rest_.find(end));
    take(1);
    return taken;
  }

  bool take_if(std::string_view expected) { return rest_.starts_with(expected) && !take(expected.size()).empty(); }

  void take_atom() {
    if (take_if("\\")) return take_escape(false);
    if (take_if("[")) return take_class();
    if (take_if("(")) return open_group();
    out_ += take_character();
  }

  void open_group() {
    groups_.push_back(out_.size());
    out_ += '(';
    if (!take_if("?")) return;
    out_ += '?';
    // There, m lets a dot match a newline.
    while (rest_.find_first_of("im-") == 0) out_ += take_if("m") ? "s" : take(1);
    if (rest_.find_first_of(":=!<>") != 0 && !(rest_.starts_with(')') && groups_.back() == 0)) {
      refuse("this kind of group");
    }
  }

  void close_group() {
    out_ += ')';
    if (groups_.empty()) return;
    atom_ = groups_.back();
    groups_.pop_back();
  }

  // There, {,n} counts from zero, and the signs in {n,m}+ and {n}? repeat the whole once more.
  bool take_interval() {
    const std::size_t end = rest_.starts_with('{') ? rest_.find_first_not_of("0123456789,", 1) : rest_.npos;
    if (end == rest_.npos || rest_[end] != '}' || rest_.find_first_not_of(',', 1) == end) return false;
    take(1);
    const std::string_view bounds = take_until('}');
    out_ += fmt::format("{{{}{}}}", bounds.starts_with(',') ? "0" : "", bounds);
    if (rest_.starts_with('+') || (rest_.starts_with('?') && bounds.find(',') == bounds.npos)) {
      out_.insert(atom_, "(?:");
      out_ += ')';
    }
    return true;
  }

  // There, classes nest.
  void take_class() {
    out_ += take_if("^") ? "[^" : "[";
    if (take_if("]")) out_ += "\\]";
    for (int depth = 1; depth > 0;) {
      if (rest_.starts_with("&&")) refuse("class intersection (&&)");
      if (rest_.starts_with("[:")) refuse("a POSIX class");
      if (rest_.starts_with("[^")) refuse("a negated class inside a class");
      if (take_if("[")) {
        ++depth;
      } else if (take_if("]")) {
        --depth;
      } else if (take_if("\\")) {
        take_escape(true);
      } else {
        out_ += take_character();
      }
    }
    out_ += ']';
  }

  void take_escape(bool in_class) {
    const std::string_view letter = take_character();
    const auto add_class = [&](std::string_view members, bool negated) {
      if (in_class && negated) refuse(fmt::format("\\{} inside a class", letter));
      out_ += in_class ? std::string(members) : fmt::format("[{}{}]", negated ? "^" : "", members);
    };
    switch (letter[0]) {
      // PCRE2 counts U+180E as a space too.
      case 's': out_ += R"(\p{White_Space})"; return;
      case 'S': out_ += R"(\P{White_Space})"; return;
      case 'w':
      case 'W':
        // Only outside a class does it count the superscripts and fractions of Latin-1.
        return add_class(fmt::format("{}{}", kWordClass, in_class ? "" : kLatinNumbers), letter == "W");
      case 'h':
      case 'H': return add_class("0-9A-Fa-f", letter == "H");
      case 'v': out_ += R"(\x0B)"; return;
      case 'u': out_ += fmt::format("\\x{{{}}}", take(4)); return;
      case 'p':
      case 'P': return take_property(letter);
      case 'x':
        if (!take_if("{")) break;
        out_ += fmt::format("\\x{{{}}}", take_until('}'));
        return;
      case 'b':
      case 'B':
        if (in_class) break;
        out_ += fmt::format("(?:(?<={0})(?{1}{0})|(?<!{0})(?{2}{0}))", fmt::format("[{}{}]", kWordClass, kLatinNumbers),
                            letter == "b" ? '!' : '=', letter == "b" ? '=' : '!');
        return;
      default: break;
    }
    out_ += fmt::format("\\{}", letter);
  }

  // To PCRE2 a script's bare name also covers the characters that it shares with other scripts.
  void take_property(std::string_view letter) {
    if (!take_if("{")) refuse("a property without braces");
    const bool negated = take_if("^") != (letter == "P");
    const std::string_view name = take_until('}');
    const bool is_script = Regex::is_valid(fmt::format("\\p{{sc:{}}}", name));
    out_ += fmt::format("\\{}{{{}{}}}", negated ? 'P' : 'p', is_script ? "sc:" : "", name);
  }

  static constexpr std::string_view kLatinNumbers = R"(\xB2\xB3\xB9\xBC-\xBE)";

  std::string_view pattern_;
  std::string_view rest_;
  std::string out_;
  std::size_t atom_ = 0;             // Where the last thing that can be repeated starts in the output.
  std::vector<std::size_t> groups_;  // Where the open groups start.
};

}  // namespace

std::string translate_oniguruma(std::string_view pattern) {
  constexpr std::size_t kMaxPatternSize = 1 << 15;
  if (pattern.size() > kMaxPatternSize) {
    fail(ErrorCode::unsupported, "a pattern has {} bytes, but the limit is {}", pattern.size(), kMaxPatternSize);
  }
  return PatternTranslator(pattern).translate();
}

}  // namespace bolide::tokenization
