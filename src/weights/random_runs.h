// Drawing billions of normal numbers would take longer than loading real weights. Instead, each short run of a row is
// copied from a small pool of such numbers, at a place given by a hash of the tensor's name and the run's position.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

namespace bolide {

class RandomRuns {
 public:
  static constexpr std::int64_t kPlaces = 1 << 16;
  static constexpr std::int64_t kRun = 512;
  static constexpr std::int64_t kPoolSize = kPlaces + kRun;

  explicit RandomRuns(const std::string& name) {
    for (const unsigned char letter : name) seed_ = scramble(seed_ + letter);
  }

  // Fills a row of `count` elements from a pool of kPoolSize.
  void copy(const void* pool, int element_bytes, std::int64_t row, std::int64_t count, std::byte* out) const {
    for (std::int64_t column = 0; column < count; column += kRun) {
      const std::uint64_t place = scramble(seed_ + row * count + column) % kPlaces;
      std::memcpy(out + column * element_bytes, static_cast<const std::byte*>(pool) + place * element_bytes,
                  std::min(kRun, count - column) * element_bytes);
    }
  }

 private:
  // SplitMix64's output function.
  static std::uint64_t scramble(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  std::uint64_t seed_ = 0;
};

}  // namespace bolide
