#include "text/grammar/ebnf.h"

#include <algorithm>
#include <vector>

#include "text/grammar/regex.h"
#include "text/grammar/schema.h"

namespace bolide {
namespace {

using grammar::Rule;

constexpr std::size_t kMaxEbnfBytes = 2 << 20;

bool is_name_character(char value) {
  return (value >= '0' && value <= '9') || ((value | 0x20) >= 'a' && (value | 0x20) <= 'z') || value == '_' ||
         value == '-' || value == '.';
}

// The length of the comment, literal, class, word or single character that the text starts with.
std::size_t lexeme_size(std::string_view text) {
  if (text[0] == '#') return std::min(text.find_first_of("\r\n"), text.size());
  if (is_name_character(text[0])) return std::find_if_not(text.begin(), text.end(), is_name_character) - text.begin();
  if (text[0] != '"' && text[0] != '[') return 1;
  std::size_t size = 1;
  while (size < text.size() && text[size] != (text[0] == '"' ? '"' : ']')) size += text[size] == '\\' ? 2 : 1;
  return std::min(size + 1, text.size());
}

// Gives the rules of a grammar names of their own, so that it can stand beside others.
std::string with_prefix(std::string_view source, std::string_view prefix) {
  constexpr std::string_view kReserved[] = {"true",        "false", "Regex",        "Substring",
                                            "TagDispatch", "Token", "ExcludeToken", "TokenTagDispatch"};
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  if (source.find('\0') != std::string_view::npos) fail(ErrorCode::invalid_argument, "the grammar holds a NUL byte");
  std::string renamed;
  while (!source.empty()) {
    const std::string_view lexeme = source.substr(0, lexeme_size(source));
    source.remove_prefix(lexeme.size());
    const bool is_name = is_name_character(lexeme[0]) && (lexeme[0] < '0' || lexeme[0] > '9');
    if (is_name || lexeme[0] == '[') {
      const std::string_view next = source.substr(std::min(source.find_first_not_of(" \t\r\n"), source.size()));
      if (!is_name && next.starts_with("::=")) {
        fail(ErrorCode::unsupported, "the grammar's rule options {:.100} cannot be enforced", lexeme);
      }
      if (is_name && !next.starts_with('=') && std::ranges::count(kReserved, lexeme) == 0) renamed += prefix;
    }
    renamed += lexeme;
  }
  return renamed + '\n';
}

class EbnfWriter {
 public:
  Ebnf write(const OutputFormat& format) {
    const Rule body = add(format, "");
    const Rule root = rules_.add({{body}});
    if (!format.after.empty()) {
      for (const char* space : {" ", "\n", "\n\n"}) rules_.extend(root, {ebnf_literal(space), body});
    }
    roots_.push_back(root);
    text_ += rules_.write(roots_);
    if (text_.size() > kMaxEbnfBytes) {
      fail(ErrorCode::invalid_argument, "the format is too complex: its grammar has {} bytes, and the limit is {}",
           text_.size(), kMaxEbnfBytes);
    }
    return {std::move(text_), grammar::Rules::name(root)};
  }

 private:
  Rule add(const OutputFormat& format, const std::string& prefix) {
    switch (format.kind) {
      case OutputFormat::Kind::json: return add_schema(R"({"type": "object"})", rules_, json_, budget_);
      case OutputFormat::Kind::json_schema: return add_schema(format.source, rules_, json_, budget_);
      case OutputFormat::Kind::regex: return add_regex(format.source);
      case OutputFormat::Kind::choice: return add_choice(format.choices);
      case OutputFormat::Kind::ebnf: return add_grammar(format, prefix);
    }
    fail(ErrorCode::invalid_argument, "the format is of no known kind");
  }

  Rule add_regex(std::string_view source) {
    try {
      const Rule rule = rules_.add_plain(regex_automaton(source, grammar::Match::whole_text, budget_));
      if (!rules_.productive()[rule]) fail(ErrorCode::invalid_argument, "it matches no text");
      return rule;
    } catch (const Error& error) {
      fail(error.code(), "the regular expression: {}", error.what());
    }
  }

  Rule add_choice(const std::vector<std::string>& choices) {
    if (choices.empty()) fail(ErrorCode::invalid_argument, "the format needs at least one choice");
    const Rule rule = rules_.add();
    for (const std::string& choice : choices) rules_.extend(rule, {ebnf_literal(choice)});
    return rule;
  }

  // The outermost grammar comes first and keeps its names, so that errors point into it.
  Rule add_grammar(const OutputFormat& format, const std::string& prefix) {
    text_ += with_prefix(format.source, prefix);
    for (std::size_t i = 0; i < format.parts.size(); ++i) {
      const std::string name = fmt::format("{}part_{}", prefix, i);
      const Rule part = add(format.parts[i], name + ".");
      roots_.push_back(part);
      text_ += fmt::format("{} ::= {}\n", name, grammar::Rules::name(part));
    }
    return rules_.add({{prefix + "root"}});
  }

  grammar::Budget budget_;
  grammar::Rules rules_{budget_};
  grammar::JsonRules json_{rules_, budget_};
  std::vector<Rule> roots_;
  std::string text_;
};

}  // namespace

Ebnf to_ebnf(const OutputFormat& format) { return EbnfWriter().write(format); }

std::string ebnf_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char value : text) {
    if (value == '"' || value == '\\') literal += '\\';
    const unsigned byte = static_cast<unsigned char>(value);
    literal += byte < 0x20 ? fmt::format("\\u{:04x}", byte) : std::string(1, value);
  }
  return literal + '"';
}

}  // namespace bolide
