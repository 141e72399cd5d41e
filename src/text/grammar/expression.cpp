#include "text/grammar/expression.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

namespace bolide::grammar {
namespace {

constexpr int kMaxGroupDepth = 100;
constexpr int kMaxRepeats = 1'000'000;

CharacterSet only(char32_t character) { return {{character, character}}; }
bool is_single(const CharacterSet& set) { return set.size() == 1 && set[0].first == set[0].last; }
bool is_letter(char32_t character) { return (character | 0x20) >= 'a' && (character | 0x20) <= 'z'; }

CharacterSet shorthand(char32_t letter) {
  if (letter == 'd') return {{'0', '9'}};
  if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : text_(code_points(text)) {}

  Expression whole() {
    Expression expression = alternatives(0);
    if (!at_end()) reject("a ')' has no '('");
    return expression;
  }

 private:
  using Kind = Expression::Kind;

  [[noreturn]] void reject(std::string_view reason) const {
    fail(ErrorCode::invalid_argument, "{} at character {}", reason, position_);
  }
  [[noreturn]] void refuse(std::string_view what) const {
    fail(ErrorCode::unsupported, "{} at character {} cannot be enforced", what, position_);
  }

  bool at_end() const { return position_ == text_.size(); }
  bool sees(std::u32string_view prefix) const {
    return std::u32string_view(text_).substr(position_).starts_with(prefix);
  }
  bool takes(std::u32string_view prefix) { return sees(prefix) && (position_ += prefix.size()); }
  char32_t next() {
    if (at_end()) reject("it ends too early");
    return text_[position_++];
  }

  Expression alternatives(int depth) {
    if (depth > kMaxGroupDepth) reject(fmt::format("groups nest over {} deep", kMaxGroupDepth));
    Expression result{.kind = Kind::alternatives};
    do {
      Expression& sequence = result.children.emplace_back();
      while (!at_end() && !sees(U"|") && !sees(U")")) sequence.children.push_back(repeated(atom(depth)));
    } while (takes(U"|"));
    return result;
  }

  Expression atom(int depth) {
    if (takes(U"^") || takes(U"\\A")) return {.kind = Kind::text_start};
    if (takes(U"$") || takes(U"\\Z") || takes(U"\\z")) return {.kind = Kind::text_end};
    if (takes(U"(")) return group(depth);
    if (counts()) reject("there is nothing to repeat");
    const char32_t character = next();
    return {.kind = Kind::characters,
            .characters = character == '['    ? bracketed()
                          : character == '\\' ? escaped()
                          : character == '.'  ? complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})
                                              : only(character)};
  }

  Expression group(int depth) {
    if (sees(U"?=") || sees(U"?!") || sees(U"?<=") || sees(U"?<!")) refuse("the lookahead or lookbehind");
    if (takes(U"?<") || takes(U"?P<")) {
      while (next() != '>') continue;
    } else if (!takes(U"?:") && sees(U"?")) {
      refuse("the flag or special group");
    }
    Expression inner = alternatives(depth + 1);
    if (!takes(U")")) reject("a '(' has no ')'");
    return inner;
  }

  Expression repeated(Expression item) {
    const auto range = counts();
    if (!range) return item;
    if (sees(U"+")) refuse("the possessive quantifier");
    takes(U"?");  // A lazy quantifier allows the same texts.
    Expression result{.kind = Kind::repeat, .least = range->first, .most = range->second};
    result.children.push_back(std::move(item));
    return result;
  }

  // A brace that opens no count is an ordinary character.
  std::optional<std::pair<int, int>> counts() {
    if (takes(U"*")) return std::pair(0, Expression::kUnbounded);
    if (takes(U"+")) return std::pair(1, Expression::kUnbounded);
    if (takes(U"?")) return std::pair(0, 1);
    const std::size_t start = position_;
    if (!takes(U"{")) return std::nullopt;
    const std::optional<int> least = number(), most = takes(U",") ? number() : least;
    if ((least || most) && takes(U"}")) {
      if (most && least > most) reject("the counts are out of order");
      return std::pair(least.value_or(0), most.value_or(Expression::kUnbounded));
    }
    position_ = start;
    return std::nullopt;
  }

  std::optional<int> number() {
    std::optional<int> value;
    while (!at_end() && text_[position_] >= '0' && text_[position_] <= '9') {
      value = value.value_or(0) * 10 + static_cast<int>(next() - '0');
      if (value > kMaxRepeats) reject(fmt::format("a count is over {}", kMaxRepeats));
    }
    return value;
  }

  CharacterSet bracketed() {
    const bool is_negated = takes(U"^");
    const auto member = [&] {
      if (sees(U"[:") && position_ + 2 < text_.size() && is_letter(text_[position_ + 2])) refuse("the POSIX class");
      return takes(U"\\b") ? only('\b') : takes(U"\\") ? escaped() : only(next());
    };
    CharacterSet set;
    while (!takes(U"]")) {
      CharacterSet part = member();
      if (is_single(part) && !sees(U"-]") && takes(U"-")) {
        const CharacterSet end = member();
        if (!is_single(end) || end[0].first < part[0].first) reject("a range is out of order");
        part[0].last = end[0].first;
      }
      set.insert(set.end(), part.begin(), part.end());
    }
    return is_negated ? complement(std::move(set)) : normalized(std::move(set));
  }

  CharacterSet escaped() {
    const char32_t letter = next();
    switch (letter) {
      case 'd':
      case 's':
      case 'w': return shorthand(letter);
      case 'D':
      case 'S':
      case 'W': return complement(shorthand(letter | 0x20));
      case 'f': return only('\f');
      case 'n': return only('\n');
      case 'r': return only('\r');
      case 't': return only('\t');
      case 'v': return only('\v');
      case 'x': return only(hexadecimal(2));
      case 'u': return only(code_point());
      case 'b':
      case 'B': refuse("the word boundary");
      case 'p':
      case 'P': refuse("the Unicode property");
      case '0':
        if (number()) refuse("the octal escape");
        return only(0);
      default: break;
    }
    if (letter == 'k' || (letter >= '1' && letter <= '9')) refuse("the backreference");
    if (is_letter(letter)) refuse(fmt::format("the escape \\{}", static_cast<char>(letter)));
    return only(letter);
  }

  char32_t code_point() {
    char32_t code = 0;
    if (takes(U"{")) {
      do code = code * 16 + hexadecimal(1);
      while (code <= kLastCharacter && !takes(U"}"));
    } else if (code = hexadecimal(4); code >= 0xD800 && code < 0xDC00 && takes(U"\\u")) {
      code = 0x10000 + ((code - 0xD800) << 10) + (hexadecimal(4) - 0xDC00);
    }
    if (code > kLastCharacter) reject("there is no such character");
    return code;
  }

  char32_t hexadecimal(int digits) {
    char32_t value = 0;
    while (digits-- > 0) {
      const char32_t digit = next();
      const std::size_t place = std::u32string_view(U"0123456789abcdef").find(is_letter(digit) ? digit | 0x20 : digit);
      if (place == std::u32string_view::npos) reject("a hexadecimal digit is missing");
      value = value * 16 + static_cast<char32_t>(place);
    }
    return value;
  }

  std::u32string text_;
  std::size_t position_ = 0;
};

}  // namespace

Expression parse_expression(std::string_view text) { return ExpressionParser(text).whole(); }

}  // namespace bolide::grammar
