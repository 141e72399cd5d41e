// A grammar under construction. Rules that can match nothing are left out when it is written, with every alternative
// that needs them, so the model is never led into a dead end.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/automaton.h"

namespace bolide::grammar {

using Rule = int;

// A piece of EBNF, after a rule's name if it has a rule.
struct Symbol {
  static constexpr Rule kNoRule = -1;

  Symbol(Rule used, std::string count = {}) : rule(used), text(std::move(count)) {}
  Symbol(std::string ebnf) : text(std::move(ebnf)) {}
  Symbol(const char* ebnf) : text(ebnf) {}

  Rule rule = kNoRule;
  std::string text;
};
using Alternative = std::vector<Symbol>;

// Matches one character of the set. Empty if there is none that UTF-8 can spell.
std::string character_class(const CharacterSet& set);

class Rules {
 public:
  explicit Rules(Budget& budget) : budget_(budget) {}

  static std::string name(Rule rule);

  Rule add(std::vector<Alternative> alternatives = {});
  void extend(Rule rule, Alternative alternative);
  // A promise that a text of `next` follows the rule. With it XGrammar rules out most tokens once, not in every step.
  void promise(Rule rule, Rule next) { definitions_[rule].next = next; }
  // Adds a rule for each state, and returns that of the start.
  Rule add(const Automaton& automaton, const std::function<void(Rule, const CharacterSet&, Rule target)>& add_move,
           const std::function<void(Rule, int state)>& finish);
  // The automaton's texts as they are.
  Rule add_plain(const Automaton& automaton);

  // For each rule, whether it matches any text.
  std::vector<bool> productive() const;
  // The productive rules that these lead to.
  std::string write(std::span<const Rule> roots) const;

 private:
  struct Definition {
    std::vector<Alternative> alternatives;
    Rule next = Symbol::kNoRule;
  };

  Budget& budget_;
  std::vector<Definition> definitions_;
};

}  // namespace bolide::grammar
