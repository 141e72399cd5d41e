// Finds the keys with which a text starts.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "text/tokenizer/pair_table.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {

class Trie {
 public:
  explicit Trie(std::size_t expected_nodes = 0) : edges_(expected_nodes) {}

  // The value must not be negative. An empty key is never found.
  void insert(std::string_view key, std::int32_t value) {
    std::int32_t node = 0;
    for (std::size_t index = 0; index < key.size(); ++index) {
      Edge& edge = index == 0 ? roots_[byte_of(key[0])] : edges_.insert(node, byte_of(key[index]));
      if (edge.node == 0) edge.node = ++nodes_;
      if (index + 1 == key.size()) edge.value = value;
      node = edge.node;
    }
  }

  bool empty() const { return nodes_ == 0; }
  bool has_key_starting_with(char byte) const { return roots_[byte_of(byte)].node != 0; }

  // Calls visit(length, value), shortest first. The text must not be empty.
  template <class Visit>
  void for_each_prefix(std::string_view text, Visit visit) const {
    Edge edge = roots_[byte_of(text[0])];
    for (std::size_t length = 1; edge.node != 0; ++length) {
      if (edge.value >= 0) visit(length, edge.value);
      if (length == text.size()) return;
      edge = edges_.find(edge.node, byte_of(text[length]));
    }
  }

 private:
  struct Edge {
    std::int32_t node = 0;
    std::int32_t value = -1;
  };

  std::array<Edge, 256> roots_;
  PairTable<Edge> edges_;
  std::int32_t nodes_ = 0;
};

}  // namespace bolide::tokenization
