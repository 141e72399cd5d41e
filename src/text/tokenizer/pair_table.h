// A hash table from pairs of numbers to pairs of numbers, where a look-up usually touches one cache line. It holds the
// merges of BPE and the edges of a trie.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace bolide::tokenization {

inline constexpr std::uint64_t kHashMultiplier = 0x9E3779B97F4A7C15;

// Value() is what every key holds until it is set.
template <class Value>
class PairTable {
 public:
  explicit PairTable(std::size_t expected = 0)
      : slots_(std::bit_ceil(expected + expected / 2 + 16)), shift_(64 - std::countr_zero(slots_.size())) {}

  const Value& find(std::int32_t first, std::int32_t second) const { return slots_[locate(join(first, second))].value; }

  Value& insert(std::int32_t first, std::int32_t second) {
    if (4 * used_ > 3 * slots_.size()) grow();
    const std::uint64_t key = join(first, second);
    Slot& slot = slots_[locate(key)];
    used_ += slot.key == kFree;
    slot.key = key;
    return slot.value;
  }

 private:
  static constexpr std::uint64_t kFree = UINT64_MAX;

  struct Slot {
    std::uint64_t key = kFree;
    Value value;
  };

  static std::uint64_t join(std::uint32_t first, std::uint32_t second) { return std::uint64_t{first} << 32 | second; }

  std::size_t locate(std::uint64_t key) const {
    std::size_t index = (key ^ key >> 23) * kHashMultiplier >> shift_;
    while (slots_[index].key != key && slots_[index].key != kFree) index = (index + 1) & (slots_.size() - 1);
    return index;
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    --shift_;
    for (const Slot& slot : old) {
      if (slot.key != kFree) slots_[locate(slot.key)] = slot;
    }
  }

  std::vector<Slot> slots_;
  int shift_;
  std::size_t used_ = 0;
};

}  // namespace bolide::tokenization
