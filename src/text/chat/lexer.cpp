#include "text/chat/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/error.h"
#include "text/chat/text.h"

namespace bolide::jinja {
namespace {

// Jinja reads every kind of line ending as \n, and drops the last.
std::string normalize_lines(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string result;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_name_byte(char byte) { return byte == '_' || (byte & 0x80) || std::isalnum(byte); }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() && {
    while (at_ < source_.size()) {
      std::size_t tag = source_.find('{', at_);
      while (tag != kNowhere && peek(tag + 1) != '{' && peek(tag + 1) != '%' && peek(tag + 1) != '#') {
        tag = source_.find('{', tag + 1);
      }
      read_text(std::min(tag, source_.size()));
      if (tag == kNowhere) break;
      if (peek(tag + 1) == '#') {
        skip_comment();
      } else if (const std::size_t after = after_keyword(tag, "raw"); after != kNowhere) {
        read_raw(after);
      } else {
        read_tag();
      }
    }
    emit(Lexeme::Type::end, "");
    return std::move(lexemes_);
  }

 private:
  static constexpr std::size_t kNowhere = std::string_view::npos;

  char peek(std::size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  std::size_t after_opening(std::size_t tag) const { return tag + 2 + (peek(tag + 2) == '-' || peek(tag + 2) == '+'); }

  int line() {
    line_ += std::count(source_.begin() + counted_, source_.begin() + at_, '\n');
    counted_ = at_;
    return line_;
  }

  void emit(Lexeme::Type type, std::string_view text) { lexemes_.push_back({type, std::string(text), line()}); }
  [[noreturn]] void reject(std::string_view message) { fail_at(line(), ErrorCode::corrupt, message); }

  // Reads up to the tag at `end`, whose sign decides about the white space before it.
  void read_text(std::size_t end) {
    std::string_view text = source_.substr(at_, end - at_);
    if (peek(end + 2) == '-') {
      text = text.substr(0, skip_spaces_backward(text));
    } else if (end < source_.size() && peek(end + 1) != '{' && peek(end + 2) != '+') {
      const std::size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_spaces(text, last_line) == text.size()) text = text.substr(0, last_line);
    }
    if (!text.empty()) emit(Lexeme::Type::text, text);
    at_ = end;
  }

  // Consumes `closing` with its sign and the white space that goes with it, if that comes next.
  bool read_closing(std::string_view closing, bool trims) {
    const char sign = peek(at_) == '-' || (peek(at_) == '+' && closing != "}}") ? peek(at_) : '\0';
    if (source_.substr(at_ + (sign != '\0'), 2) != closing) return false;
    at_ += 2 + (sign != '\0');
    if (sign == '-') at_ = skip_spaces(source_, at_);
    if (!sign && trims && peek(at_) == '\n') ++at_;
    return true;
  }

  void skip_comment() {
    const std::size_t begin = after_opening(at_), end = source_.find("#}", begin);
    if (end == kNowhere) reject("a comment is not closed");
    at_ = end - (end > begin && (peek(end - 1) == '-' || peek(end - 1) == '+'));
    read_closing("#}", true);
  }

  // Where the block tag at `tag` closes, if it holds `keyword` alone.
  std::size_t after_keyword(std::size_t tag, std::string_view keyword) const {
    const std::size_t begin = skip_spaces(source_, after_opening(tag));
    if (peek(tag + 1) != '%' || !source_.substr(begin).starts_with(keyword)) return kNowhere;
    const std::size_t end = skip_spaces(source_, begin + keyword.size());
    return source_.substr(end + (peek(end) == '-' || peek(end) == '+'), 2) == "%}" ? end : kNowhere;
  }

  void read_raw(std::size_t closing) {
    at_ = closing;
    read_closing("%}", false);
    std::size_t tag = source_.find("{%", at_);
    while (tag != kNowhere && after_keyword(tag, "endraw") == kNowhere) tag = source_.find("{%", tag + 1);
    if (tag == kNowhere) reject("'raw' has no 'endraw'");
    read_text(tag);
    at_ = after_keyword(tag, "endraw");
    read_closing("%}", true);
  }

  void read_tag() {
    const bool block = peek(at_ + 1) == '%';
    const std::string_view closing = block ? "%}" : "}}";
    emit(Lexeme::Type::symbol, source_.substr(at_, 2));
    const int first_line = line();
    at_ = after_opening(at_);
    for (int open_braces = 0;;) {
      at_ = skip_spaces(source_, at_);
      if (at_ == source_.size()) fail_at(first_line, ErrorCode::corrupt, "a tag is not closed");
      line();
      if (open_braces == 0 && read_closing(closing, block)) break;
      open_braces += (peek(at_) == '{') - (peek(at_) == '}');
      read_lexeme();
    }
    lexemes_.push_back({Lexeme::Type::symbol, std::string(closing), line_});
  }

  void read_lexeme() {
    const char first = peek(at_);
    if (first == '\'' || first == '"') return read_string();
    if (is_digit(first)) return read_number();
    std::size_t end = at_;
    while (is_name_byte(peek(end))) ++end;
    const bool name = end > at_;
    if (!name) {
      const std::string_view pair = source_.substr(at_, 2);
      end += pair == "//" || pair == "**" || pair == "==" || pair == "!=" || pair == "<=" || pair == ">=" ? 2 : 1;
    }
    emit(name ? Lexeme::Type::name : Lexeme::Type::symbol, source_.substr(at_, end - at_));
    at_ = end;
  }

  void read_number() {
    // In `pairs.0.1` the dots are subscripts.
    const bool may_be_real = peek(at_ - 1) != '.';
    std::string digits;
    const auto read_digits = [&](std::size_t prefix) {
      if (!is_digit(peek(at_ + prefix))) return false;
      digits += source_.substr(at_, prefix);
      for (at_ += prefix; is_digit(peek(at_)) || (peek(at_) == '_' && is_digit(peek(at_ + 1))); ++at_) {
        if (peek(at_) != '_') digits += peek(at_);
      }
      return true;
    };
    read_digits(0);
    if (digits == "0" && std::string_view("xXoObB").find(peek(at_)) != kNowhere) {
      fail_at(line(), ErrorCode::unsupported, "hexadecimal, octal and binary numbers are not supported");
    }
    const bool fraction = may_be_real && peek(at_) == '.' && read_digits(1);
    const bool exponent = may_be_real && (peek(at_) == 'e' || peek(at_) == 'E') &&
                          read_digits(peek(at_ + 1) == '+' || peek(at_ + 1) == '-' ? 2 : 1);
    emit(fraction || exponent ? Lexeme::Type::real : Lexeme::Type::integer, digits);
  }

  void read_string() {
    const int first_line = line();
    const char quote = source_[at_++];
    std::string text;
    while (peek(at_) != quote) {
      if (at_ + 1 >= source_.size()) fail_at(first_line, ErrorCode::corrupt, "a string is not closed");
      const char byte = source_[at_++];
      byte == '\\' ? read_escape(text) : text.push_back(byte);
    }
    ++at_;
    lexemes_.push_back({Lexeme::Type::string, std::move(text), first_line});
  }

  void read_escape(std::string& text) {
    const char letter = peek(at_);
    const std::size_t simple = std::string_view("\\'\"abtnvfr\n").find(letter);
    if (simple != kNowhere) {
      if (letter != '\n') text += "\\'\"\a\b\t\n\v\f\r"[simple];
      ++at_;
      return;
    }
    if (letter == 'N') fail_at(line(), ErrorCode::unsupported, "the escape \\N is not supported");
    const bool octal = letter >= '0' && letter <= '7';
    const std::size_t width = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (width == 0) return text.push_back('\\');
    const std::string_view digits = source_.substr(at_ + !octal, width);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr;
    if ((!octal && end != digits.data() + width) || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
      reject("an escape in a string does not name a character");
    }
    append_character(text, code);
    at_ = end - source_.data();
  }

  std::string_view source_;
  std::size_t at_ = 0;
  std::size_t counted_ = 0;  // `line_` is the line of this position.
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> tokenize(std::string_view source) { return Lexer(normalize_lines(source)).run(); }

void fail_at(int line, ErrorCode code, std::string_view message) { fail(code, "line {}: {}", line, message); }

}  // namespace bolide::jinja
