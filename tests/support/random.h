// Seeded random numbers that are the same with every standard library.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace bolide::test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  // SplitMix64.
  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  int below(int limit) { return static_cast<int>(bits() % limit); }

  // Bell-shaped, with mean 0 and deviation 1: the sum of four uniform numbers.
  float normal() {
    const std::uint64_t z = bits();
    const auto sum = static_cast<int>((z & 0xffff) + (z >> 16 & 0xffff) + (z >> 32 & 0xffff) + (z >> 48));
    return (static_cast<float>(sum) - 131070) / 37837;
  }

  std::vector<float> normals(std::int64_t count, float deviation, float mean = 0) {
    std::vector<float> values(count);
    for (float& value : values) value = mean + deviation * normal();
    return values;
  }

  template <class Item>
  void shuffle(std::vector<Item>& items) {
    for (int i = static_cast<int>(items.size()); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace bolide::test
