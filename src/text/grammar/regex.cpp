#include "text/grammar/regex.h"

#include <algorithm>
#include <map>
#include <utility>

#include "text/grammar/expression.h"

namespace bolide::grammar {
namespace {

// Thompson's construction. A node reads one of its characters, asserts an end of the text, or only branches.
class Network {
 public:
  static constexpr int kFinal = 0;

  Network(const Expression& expression, Budget& budget) : budget_(budget), nodes_(1), start_(add(expression, kFinal)) {}

  int start() const { return start_; }

  // The nodes that can be reached without reading and that wait for something, in order.
  Automaton::Key closure(std::vector<int> open, bool at_start, bool at_end) {
    ++round_;
    Automaton::Key waiting;
    while (!open.empty()) {
      budget_.spend(1);
      const int index = open.back();
      open.pop_back();
      Node& node = nodes_[index];
      if (std::exchange(node.round, round_) == round_ || (node.kind == Kind::text_start && !at_start)) continue;
      if (index == kFinal || node.kind == Kind::characters || (node.kind == Kind::text_end && !at_end)) {
        waiting.push_back(index);
      } else {
        open.insert(open.end(), node.next.begin(), node.next.end());
      }
    }
    std::sort(waiting.begin(), waiting.end());
    return waiting;
  }

  // Cuts the characters into runs that these nodes treat alike: each run's first character, and the nodes after it.
  std::map<char32_t, std::vector<int>> moves(const Automaton::Key& waiting) const {
    std::map<char32_t, std::vector<int>> runs{{0, {}}, {kLastCharacter + 1, {}}};
    const auto cut = [&](char32_t at) {
      const auto run = std::prev(runs.upper_bound(at));
      budget_.spend(run->second.size() + 4);
      return runs.try_emplace(run, at, run->second);
    };
    for (const int index : waiting) {
      if (nodes_[index].kind != Kind::characters) continue;
      for (const CharacterRange range : *nodes_[index].characters) {
        for (auto run = cut(range.first), end = cut(range.last + 1); run != end; ++run) {
          budget_.spend(1);
          run->second.push_back(nodes_[index].next[0]);
        }
      }
    }
    return runs;
  }

 private:
  using Kind = Expression::Kind;

  struct Node {
    Kind kind = Kind::alternatives;
    std::vector<int> next;
    const CharacterSet* characters = nullptr;
    int round = 0;
  };

  int add(Node node) {
    budget_.spend(32);
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  // Returns the node from which the expression leads to `next`.
  int add(const Expression& expression, int next) {
    budget_.spend(1);
    const std::vector<Expression>& children = expression.children;
    if (expression.kind == Kind::repeat) return add_repeat(expression, next);
    if (expression.kind == Kind::sequence) {
      for (auto child = children.rbegin(); child != children.rend(); ++child) next = add(*child, next);
      return next;
    }
    if (expression.kind != Kind::alternatives) return add({expression.kind, {next}, &expression.characters});
    Node branch;
    for (const Expression& child : children) branch.next.push_back(add(child, next));
    return add(std::move(branch));
  }

  int add_repeat(const Expression& repeat, int next) {
    const Expression& item = repeat.children[0];
    int entry = next;
    if (repeat.most == Expression::kUnbounded) {
      entry = add(Node{});
      const int body = add(item, entry);
      nodes_[entry].next = {body, next};
    }
    for (int count = repeat.least; count < repeat.most; ++count) entry = add({.next = {add(item, entry), next}});
    for (int count = 0; count < repeat.least; ++count) entry = add(item, entry);
    return entry;
  }

  Budget& budget_;
  std::vector<Node> nodes_;
  int start_;
  int round_ = 0;
};

}  // namespace

Automaton regex_automaton(std::string_view regex, Match match, Budget& budget) {
  using Key = Automaton::Key;
  budget.spend(regex.size() * 16);
  const Expression expression = parse_expression(regex);
  Network network(expression, budget);
  const auto has_final = [](const Key& nodes) { return !nodes.empty() && nodes[0] == Network::kFinal; };
  const bool searches = match == Match::anywhere;
  const Key at_start{-1}, found{-2};

  return Automaton::explore(at_start, budget, [&](const Key& key, const Automaton::AddEdge& add_edge) {
    const Key nodes = key == at_start ? network.closure({network.start()}, true, false) : key;
    if (key == found || (searches && has_final(nodes))) {
      add_edge({0, kLastCharacter}, found);
      return true;
    }
    auto runs = network.moves(nodes);
    for (auto run = runs.begin(); run->first <= kLastCharacter; ++run) {
      if (searches) run->second.push_back(network.start());
      Key next = network.closure(std::move(run->second), false, false);
      if (searches && has_final(next)) next = found;
      if (!next.empty()) add_edge({run->first, std::next(run)->first - 1}, std::move(next));
    }
    return has_final(network.closure(nodes, key == at_start, true));
  });
}

}  // namespace bolide::grammar
