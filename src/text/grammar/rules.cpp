#include "text/grammar/rules.h"

#include <algorithm>
#include <map>

namespace bolide::grammar {

std::string character_class(const CharacterSet& set) {
  const CharacterSet spellable = without(set, {{0xD800, 0xDFFF}});
  if (spellable.empty()) return {};
  const auto spell = [](char32_t code) {
    const auto value = static_cast<std::uint32_t>(code);
    return code > 0xFFFF ? fmt::format("\\U{:08x}", value) : fmt::format("\\u{:04x}", value);
  };
  std::string text = "[";
  for (const auto [first, last] : spellable) text += first == last ? spell(first) : spell(first) + "-" + spell(last);
  return text + "]";
}

std::string Rules::name(Rule rule) { return fmt::format("r.{}", rule); }

Rule Rules::add(std::vector<Alternative> alternatives) {
  budget_.spend(32);
  const auto rule = static_cast<Rule>(definitions_.size());
  definitions_.emplace_back();
  for (Alternative& alternative : alternatives) extend(rule, std::move(alternative));
  return rule;
}

void Rules::extend(Rule rule, Alternative alternative) {
  for (const Symbol& symbol : alternative) budget_.spend(16 + symbol.text.size());
  definitions_[rule].alternatives.push_back(std::move(alternative));
}

Rule Rules::add(const Automaton& automaton, const std::function<void(Rule, const CharacterSet&, Rule)>& add_move,
                const std::function<void(Rule, int)>& finish) {
  const int states = static_cast<int>(automaton.states().size());
  const Rule start = add();
  for (int state = 1; state < states; ++state) add();
  for (int state = 0; state < states; ++state) {
    std::map<int, CharacterSet> moves;
    for (const Automaton::Edge& edge : automaton.states()[state].edges) moves[edge.target].push_back(edge.range);
    for (const auto& [target, characters] : moves) add_move(start + state, characters, start + target);
    finish(start + state, state);
  }
  return start;
}

Rule Rules::add_plain(const Automaton& automaton) {
  return add(
      automaton,
      [&](Rule rule, const CharacterSet& characters, Rule target) {
        if (std::string text = character_class(characters); !text.empty()) extend(rule, {std::move(text), target});
      },
      [&](Rule rule, int state) {
        if (automaton.states()[state].accepts) extend(rule, {"\"\""});
      });
}

std::vector<bool> Rules::productive() const {
  struct Waiting {
    Rule owner;
    int unproven = 0;
  };
  std::vector<Waiting> alternatives;
  std::vector<std::vector<std::size_t>> users(definitions_.size());
  std::vector<Rule> proven;
  for (Rule rule = 0; rule < std::ssize(definitions_); ++rule) {
    for (const Alternative& alternative : definitions_[rule].alternatives) {
      Waiting& waiting = alternatives.emplace_back(Waiting{rule});
      for (const Symbol& symbol : alternative) {
        if (symbol.rule == Symbol::kNoRule) continue;
        users[symbol.rule].push_back(alternatives.size() - 1);
        ++waiting.unproven;
      }
      if (waiting.unproven == 0) proven.push_back(rule);
    }
  }
  std::vector<bool> result(definitions_.size());
  while (!proven.empty()) {
    const Rule rule = proven.back();
    proven.pop_back();
    if (result[rule]) continue;
    result[rule] = true;
    for (const std::size_t user : users[rule]) {
      if (--alternatives[user].unproven == 0) proven.push_back(alternatives[user].owner);
    }
  }
  return result;
}

std::string Rules::write(std::span<const Rule> roots) const {
  const std::vector<bool> is_productive = productive();
  const auto is_dead = [&](const Symbol& symbol) {
    return symbol.rule != Symbol::kNoRule && !is_productive[symbol.rule];
  };
  std::vector<bool> is_written(definitions_.size());
  std::vector<Rule> open(roots.begin(), roots.end());
  const auto mention = [&](Rule rule) { return rule == Symbol::kNoRule ? "" : name(open.emplace_back(rule)); };
  std::string text;
  while (!open.empty()) {
    const Rule rule = open.back();
    open.pop_back();
    if (is_written[rule]) continue;
    is_written[rule] = true;
    const Definition& definition = definitions_[rule];
    text += name(rule);
    const char* separator = " ::=";
    for (const Alternative& alternative : definition.alternatives) {
      if (std::any_of(alternative.begin(), alternative.end(), is_dead)) continue;
      text += std::exchange(separator, " |");
      for (const Symbol& symbol : alternative) text += " " + mention(symbol.rule) + symbol.text;
    }
    if (definition.next != Symbol::kNoRule) text += " (=" + mention(definition.next) + ")";
    text += '\n';
  }
  return text;
}

}  // namespace bolide::grammar
