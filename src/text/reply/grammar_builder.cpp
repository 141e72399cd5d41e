#include "text/reply/grammar_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "text/grammar/ebnf.h"
#include "text/grammar/format_cache.h"

namespace bolide::reply {

std::string GrammarBuilder::markup(std::string_view spelling, std::string_view name, std::string_view word) const {
  const std::string marked = plan_.marked(spelling, /*all=*/true);
  std::string expression, literal;
  for (std::size_t at = 0; at < marked.size(); ++at) {
    if (marked[at] == kTokenBegin) {
      const std::size_t begin = at + 1;
      at = marked.find(kTokenEnd, begin);
      const Token id = std::ranges::find(plan_.markers, marked.substr(begin, at - begin), &MarkerToken::name)->id;
      expression += fmt::format("{} Token({}) ", literal.empty() ? "" : ebnf_literal(std::exchange(literal, {})), id);
    } else if (marked[at] == '*' && word.empty()) {
      expression += ebnf_literal(std::exchange(literal, {})) + " [0-9A-Za-z]{1,9} ";
    } else {
      literal += marked[at] == '*'                        ? word
                 : marked[at] == '$' || marked[at] == '@' ? name
                                                          : std::string_view(&marked[at], 1);
    }
  }
  return literal.empty() && !expression.empty() ? expression : expression + ebnf_literal(literal);
}

std::string GrammarBuilder::markup(const Spellings& spellings, std::string_view name, std::string_view word) const {
  std::vector<std::string> choices;
  for (const std::string& spelling : spellings) choices.push_back(markup(spelling, name, word));
  return any_of(choices);
}

std::string GrammarBuilder::markup(const Pattern& pattern, std::string_view name, std::string_view word) const {
  std::string expression;
  for (const Spellings& spellings : pattern) expression += markup(spellings, name, word) + " ";
  return expression;
}

std::string GrammarBuilder::text_without(const std::vector<std::string>& markers) {
  std::string excludes;
  for (const std::string& marker : markers) {
    const std::string marked = plan_.marked(marker, /*all=*/true);
    const std::size_t token = marked.find(kTokenBegin);
    excludes +=
        ebnf_literal(token == std::string::npos ? marked
                                                : marked.substr(token + 1, marked.find(kTokenEnd) - token - 1)) +
        ",";
  }
  return rule("TagDispatch(excludes=(" + excludes + "))");
}

void GrammarBuilder::count_bytes(std::size_t bytes) {
  bytes_ += bytes;
  if (bytes_ > FormatCache::kMaxSourceBytes) {
    fail(ErrorCode::invalid_argument, "the schemas to enforce take more than {} bytes", FormatCache::kMaxSourceBytes);
  }
}

std::string GrammarBuilder::part(OutputFormat format) {
  count_bytes(format.source.size());
  format_.parts.push_back(std::move(format));
  return fmt::format("part_{}", format_.parts.size() - 1);
}

std::string GrammarBuilder::rule(const std::string& expression) {
  count_bytes(expression.size());
  const auto [entry, is_new] = rules_.try_emplace(expression, fmt::format("reply_{}", rules_.size()));
  if (is_new) format_.source += fmt::format("{} ::= {}\n", entry->second, expression);
  return entry->second;
}

OutputFormat GrammarBuilder::finish(const std::string& root) && {
  format_.source += fmt::format("root ::= {}\n", root);
  return std::move(format_);
}

std::string any_of(const std::vector<std::string>& expressions) {
  return fmt::format("({})", fmt::join(expressions, " | "));
}

}  // namespace bolide::reply
