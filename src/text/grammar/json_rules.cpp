#include "text/grammar/json_rules.h"

#include <algorithm>
#include <bit>

#include "core/portable.h"
#include "text/grammar/ebnf.h"
#include "text/grammar/regex.h"

namespace bolide::grammar {
namespace {

constexpr int kMaxIndentSpaces = 40;
constexpr int kMaxIndentTabs = 10;
constexpr int kUnitsInALength = 64;
constexpr const char* kQuote = R"("\"")";
constexpr const char* kBackslash = R"("\\")";
constexpr const char* kUnescaped = R"([^"\\\x00-\x1f])";

// A count of digits keeps the model from running away in them, but multiplies the states that the bounds have.
constexpr std::size_t kMaxStatesWithDigitCounts = 1000;

std::string number_regex(bool is_integer, bool has_exponent, bool counts_digits) {
  const std::string whole = counts_digits ? R"([1-9]\d{0,19})" : R"([1-9]\d*)";
  if (is_integer) return "0|-?" + whole;
  return "-?(0|" + whole + R"()(\.\d{1,20})?)" + (has_exponent ? R"(([eE][-+]?[12]?\d{1,2})?)" : "");
}

}  // namespace

JsonRules::JsonRules(Rules& rules, Budget& budget) : rules_(rules), budget_(budget) {
  const Rule after_space = rules.add({{R"(["{}\[\]0-9\-])"}, {"\"true\""}, {"\"false\""}, {"\"null\""}});
  gap_ = rules.add({{"\"\""}, {"\" \""}});
  space_ = rules.add({{"\"\""}, {"\" \""}});
  for (int count = 0; count <= kMaxIndentSpaces; ++count) {
    rules.extend(space_, {ebnf_literal("\n" + std::string(count, ' '))});
  }
  for (int count = 1; count <= kMaxIndentTabs; ++count) {
    rules.extend(space_, {ebnf_literal("\n" + std::string(count, '\t'))});
  }
  rules.promise(gap_, after_space);
  rules.promise(space_, after_space);

  // Many parsers refuse half of a surrogate pair.
  const char* const hex = "[0-9a-fA-F]";
  escape_ = rules.add({{R"(["\\/bfnrt])"},
                       {"\"u\" [0-9a-cefA-CEF]", hex, hex, hex},
                       {"\"u\" [dD] [0-7]", hex, hex},
                       {"\"u\" [dD] [89abAB]", hex, hex, R"("\\u" [dD] [c-fC-F])", hex, hex}});
  after_string_ = rules.add({{R"([,:}\] \n])"}});
  rest_of_string_ = rules.add({{kQuote}});
  rules.extend(rest_of_string_, {kUnescaped, rest_of_string_});
  rules.extend(rest_of_string_, {kBackslash, escape_, rest_of_string_});
  rules.promise(rest_of_string_, after_string_);
}

Rule JsonRules::string(int least, std::optional<int> most) {
  if (most && least > *most) return rules_.add();
  if (most) return rules_.add({{kQuote, counted_rest(least, *most)}});
  if (least == 0) return rules_.add({{kQuote, rest_of_string_}});
  if (least == 1)
    return rules_.add({{kQuote, kUnescaped, rest_of_string_}, {kQuote, kBackslash, escape_, rest_of_string_}});
  return rules_.add({{kQuote, fmt::format("{}{{{},}}", kUnescaped, least), kQuote},
                     {kQuote, fmt::format("{}{{{},}}", kUnescaped, least - 1), kBackslash, escape_, rest_of_string_}});
}

// XGrammar counts a run of unescaped characters in microseconds, and any other repetition in as long as seconds. So the
// count starts anew after each escape, with the run before it rounded up to one of a few lengths.
Rule JsonRules::counted_rest(int least, int most) {
  if (const auto known = counted_rests_.find({least, most}); known != counted_rests_.end()) return known->second;
  const auto run = [](int shortest, int longest) {
    return longest == 0 ? "" : fmt::format("{}{{{},{}}}", kUnescaped, shortest, longest);
  };
  const Rule rule = rules_.add({{run(least, most), kQuote}});
  rules_.promise(rule, after_string_);
  const int unit = static_cast<int>(std::bit_ceil(static_cast<unsigned>(most / kUnitsInALength + 1)));
  // These lengths include the escape.
  for (int shortest = std::max(least, 1); shortest <= most;) {
    const int longest = std::min(round_up(shortest + (shortest - 1) / 2, unit), most);
    const Rule rest = counted_rest(0, (most - longest) / unit * unit);
    rules_.extend(rule, {run(shortest - 1, longest - 1), kBackslash, escape_, rest});
    shortest = longest + 1;
  }
  return counted_rests_[{least, most}] = rule;
}

void JsonRules::add_spellings(Rule rule, const CharacterSet& characters, Rule next) {
  const std::string unescaped = character_class(without(characters, {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}));
  if (!unescaped.empty()) rules_.extend(rule, {unescaped, next});
  CharacterSet letters;
  for (const auto& [character, letter] : std::initializer_list<std::pair<char32_t, char32_t>>{
           {'"', '"'}, {'\\', '\\'}, {'\b', 'b'}, {'\f', 'f'}, {'\n', 'n'}, {'\r', 'r'}, {'\t', 't'}}) {
    if (without({{character, character}}, characters).empty()) letters.push_back({letter, letter});
  }
  if (!letters.empty()) rules_.extend(rule, {kBackslash, character_class(letters), next});
}

Rule JsonRules::string(const Automaton& contents) {
  std::optional<Rule> start;
  const auto add_move = [&](Rule rule, const CharacterSet& characters, Rule target) {
    if (!start) start = rule;
    if (!contents.is_unconstrained(target - *start)) return add_spellings(rule, characters, target);
    // XGrammar tries most of the vocabulary on such a move, so it pays to share it.
    const auto [entry, is_new] = ways_out_.try_emplace(character_class(characters));
    if (is_new) {
      entry->second = rules_.add();
      add_spellings(entry->second, characters, rest_of_string_);
      rules_.promise(entry->second, after_string_);
    }
    rules_.extend(rule, {entry->second});
  };
  const Rule inside = rules_.add(contents, add_move, [&](Rule rule, int state) {
    if (contents.states()[state].accepts) rules_.extend(rule, {kQuote});
    rules_.promise(rule, after_string_);
  });
  return rules_.add({{kQuote, inside}});
}

Rule JsonRules::number(bool is_integer, const std::optional<Automaton>& allowed) {
  const bool counts_digits = !allowed || allowed->states().size() <= kMaxStatesWithDigitCounts;
  const Automaton form = regex_automaton(number_regex(is_integer, !allowed, counts_digits), Match::whole_text, budget_);
  return rules_.add_plain(allowed ? form.intersect(*allowed, budget_) : form);
}

}  // namespace bolide::grammar
