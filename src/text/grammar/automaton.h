// A set of texts, as a deterministic finite automaton over code points. State 0 is the start and every state can reach
// an accepting one, so the empty set has no states.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"

namespace bolide::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct CharacterRange {
  char32_t first = 0;
  char32_t last = 0;
};
using CharacterSet = std::vector<CharacterRange>;

// In order, and merged where they touch.
CharacterSet normalized(CharacterSet set);
CharacterSet complement(CharacterSet set);
CharacterSet without(const CharacterSet& set, const CharacterSet& removed);
// The text is valid UTF-8.
std::u32string code_points(std::string_view text);

class Automaton {
 public:
  static constexpr std::size_t kMaxStates = 10'000;

  struct Edge {
    CharacterRange range;
    int target = 0;
  };
  struct State {
    bool accepts = false;
    std::vector<Edge> edges;  // In order and disjoint.
  };

  // What a state means to whoever describes the automaton.
  using Key = std::vector<int>;
  using AddEdge = std::function<void(CharacterRange, Key)>;
  // `visit` adds the edges of a state, in order, and returns whether it accepts.
  static Automaton explore(Key start, Budget& budget, const std::function<bool(const Key&, const AddEdge&)>& visit);

  static Automaton anything();
  static Automaton of_texts(std::span<const std::string> texts, Budget& budget);
  static Automaton of_lengths(int least, int most, Budget& budget);
  static Automaton of_lengths_from(int least, Budget& budget);

  const std::vector<State>& states() const { return states_; }
  bool empty() const { return states_.empty(); }
  // Whether it accepts whatever follows.
  bool is_unconstrained(int state) const;
  bool matches(std::string_view text) const;

  Automaton intersect(const Automaton& other, Budget& budget) const { return combine(other, true, budget); }
  Automaton subtract(const Automaton& other, Budget& budget) const { return combine(other, false, budget); }

 private:
  Automaton combine(const Automaton& other, bool other_accepts, Budget& budget) const;
  void trim();

  std::vector<State> states_;
};

}  // namespace bolide::grammar
