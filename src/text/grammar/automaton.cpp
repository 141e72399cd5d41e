#include "text/grammar/automaton.h"

#include <algorithm>
#include <map>
#include <utility>

#include "text/tokenizer/utf8.h"

namespace bolide::grammar {
namespace {

constexpr int kDead = -1;
constexpr CharacterRange kAllCharacters{0, kLastCharacter};

// Where `character` leads, and how far the characters that do the same go on.
Automaton::Edge edge_from(const std::vector<Automaton::Edge>& edges, char32_t character) {
  const auto edge = std::partition_point(edges.begin(), edges.end(),
                                         [&](const Automaton::Edge& each) { return each.range.last < character; });
  if (edge == edges.end()) return {{character, kLastCharacter}, kDead};
  if (edge->range.first > character) return {{character, edge->range.first - 1}, kDead};
  return *edge;
}

}  // namespace

CharacterSet normalized(CharacterSet set) {
  std::sort(set.begin(), set.end(), [](CharacterRange a, CharacterRange b) { return a.first < b.first; });
  CharacterSet merged;
  for (const CharacterRange range : set) {
    if (merged.empty() || merged.back().last + 1 < range.first) merged.push_back(range);
    merged.back().last = std::max(merged.back().last, range.last);
  }
  return merged;
}

CharacterSet complement(CharacterSet set) {
  CharacterSet rest;
  char32_t next = 0;
  for (const CharacterRange range : normalized(std::move(set))) {
    if (next < range.first) rest.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) rest.push_back({next, kLastCharacter});
  return rest;
}

CharacterSet without(const CharacterSet& set, const CharacterSet& removed) {
  CharacterSet outside = complement(set);
  outside.insert(outside.end(), removed.begin(), removed.end());
  return complement(std::move(outside));
}

std::u32string code_points(std::string_view text) {
  std::u32string codes;
  for (std::size_t position = 0; position < text.size();) {
    const auto [code, size] = tokenization::character_at(text, position);
    codes += code;
    position += size;
  }
  return codes;
}

Automaton Automaton::explore(Key start, Budget& budget, const std::function<bool(const Key&, const AddEdge&)>& visit) {
  std::map<Key, int> numbers;
  std::vector<const Key*> keys;
  const auto number_of = [&](Key key) {
    budget.spend(key.size() + 8);
    const auto [entry, is_new] = numbers.try_emplace(std::move(key), static_cast<int>(keys.size()));
    if (is_new) keys.push_back(&entry->first);
    if (keys.size() > kMaxStates) {
      fail(ErrorCode::invalid_argument, "it is too complex: it needs an automaton of over {} states", kMaxStates);
    }
    return entry->second;
  };

  Automaton result;
  number_of(std::move(start));
  while (result.states_.size() < keys.size()) {
    std::vector<Edge> edges;
    const bool accepts = visit(*keys[result.states_.size()], [&](CharacterRange range, Key key) {
      const int target = number_of(std::move(key));
      if (edges.empty() || edges.back().target != target || edges.back().range.last + 1 != range.first) {
        edges.push_back({range, target});
      }
      edges.back().range.last = range.last;
    });
    result.states_.push_back({accepts, std::move(edges)});
  }
  result.trim();
  return result;
}

void Automaton::trim() {
  std::vector<std::vector<int>> sources(states_.size());
  std::vector<int> open;
  for (int state = 0; state < std::ssize(states_); ++state) {
    for (const Edge& edge : states_[state].edges) sources[edge.target].push_back(state);
    if (states_[state].accepts) open.push_back(state);
  }
  std::vector<int> numbers(states_.size(), kDead);
  while (!open.empty()) {
    const int state = open.back();
    open.pop_back();
    if (std::exchange(numbers[state], 0) == kDead)
      open.insert(open.end(), sources[state].begin(), sources[state].end());
  }
  std::vector<State> live;
  for (std::size_t state = 0; state < states_.size(); ++state) {
    if (numbers[state] == kDead) continue;
    numbers[state] = static_cast<int>(live.size());
    live.push_back(std::move(states_[state]));
  }
  for (State& state : live) {
    for (Edge& edge : state.edges) edge.target = numbers[edge.target];
    std::erase_if(state.edges, [](const Edge& edge) { return edge.target == kDead; });
  }
  states_ = std::move(live);
}

Automaton Automaton::anything() {
  Automaton result;
  result.states_.push_back({true, {{kAllCharacters, 0}}});
  return result;
}

Automaton Automaton::of_texts(std::span<const std::string> texts, Budget& budget) {
  std::vector<std::u32string> sorted;
  for (const std::string& text : texts) sorted.push_back(code_points(text));
  std::sort(sorted.begin(), sorted.end());
  // A state is the run of texts that share a prefix, and that prefix's length.
  return explore({0, static_cast<int>(sorted.size()), 0}, budget, [&](const Key& key, const AddEdge& add_edge) {
    const int end = key[1], length = key[2];
    budget.spend(end - key[0]);
    int next = key[0];
    while (next < end && std::ssize(sorted[next]) == length) ++next;
    const bool accepts = next > key[0];
    while (next < end) {
      const int first = next;
      const char32_t character = sorted[first][length];
      while (next < end && sorted[next][length] == character) ++next;
      add_edge({character, character}, {first, next, length + 1});
    }
    return accepts;
  });
}

Automaton Automaton::of_lengths(int least, int most, Budget& budget) {
  return explore({0}, budget, [&](const Key& length, const AddEdge& add_edge) {
    if (length[0] < most) add_edge(kAllCharacters, {length[0] + 1});
    return length[0] >= least;
  });
}

Automaton Automaton::of_lengths_from(int least, Budget& budget) {
  return anything().subtract(least > 0 ? of_lengths(0, least - 1, budget) : Automaton(), budget);
}

bool Automaton::is_unconstrained(int state) const {
  const std::vector<Edge>& edges = states_[state].edges;
  return states_[state].accepts && edges.size() == 1 && edges[0].target == state && edges[0].range.first == 0 &&
         edges[0].range.last == kLastCharacter;
}

bool Automaton::matches(std::string_view text) const {
  int state = empty() ? kDead : 0;
  for (const char32_t character : code_points(text)) {
    if (state != kDead) state = edge_from(states_[state].edges, character).target;
  }
  return state != kDead && states_[state].accepts;
}

Automaton Automaton::combine(const Automaton& other, bool other_accepts, Budget& budget) const {
  if (empty()) return {};
  const State dead;
  return explore({0, other.empty() ? kDead : 0}, budget, [&](const Key& pair, const AddEdge& add_edge) {
    const State& theirs = pair[1] == kDead ? dead : other.states_[pair[1]];
    for (const Edge& edge : states_[pair[0]].edges) {
      for (char32_t first = edge.range.first; first <= edge.range.last;) {
        const Edge beside = edge_from(theirs.edges, first);
        const char32_t last = std::min(edge.range.last, beside.range.last);
        if (beside.target != kDead || !other_accepts) add_edge({first, last}, {edge.target, beside.target});
        first = last + 1;
      }
    }
    return states_[pair[0]].accepts && theirs.accepts == other_accepts;
  });
}

}  // namespace bolide::grammar
