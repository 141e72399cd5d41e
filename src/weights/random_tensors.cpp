// Drawing billions of normal numbers would take longer than loading real weights. Instead, each short run of a row is
// copied from a small pool of such numbers, at a place given by a hash of the tensor's name and the run's position.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "core/error.h"
#include "weights/tensors.h"

namespace bolide {
namespace {

constexpr std::int64_t kPoolPlaces = 1 << 16;
constexpr std::int64_t kRunElements = 512;
constexpr std::int64_t kMaxRandomElements = std::int64_t{1} << 36;

using Pool = std::shared_ptr<const std::vector<std::byte>>;

// SplitMix64's output function.
std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

Pool make_pool(DType dtype, float mean, float deviation) {
  constexpr float kSmallest = 1e-7f;  // Not yet zero in float16.
  std::mt19937 generator;
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(kPoolPlaces + kRunElements);
  for (float& value : values) {
    value = normal(generator);
    if (std::abs(value) < kSmallest) value = kSmallest;
  }
  auto pool = std::make_shared<std::vector<std::byte>>(values.size() * size_of(dtype));
  convert(values.data(), DType::f32, pool->data(), dtype, std::ssize(values));
  return pool;
}

class RandomWeight final : public Weight {
 public:
  RandomWeight(const std::string& name, DType dtype, std::vector<std::int64_t> shape, Pool pool)
      : Weight(name, dtype, std::move(shape)), pool_(std::move(pool)) {
    for (const unsigned char letter : name) seed_ = scramble(seed_ + letter);
  }

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    const int element = size_of(dtype());
    for (std::int64_t row = first_row; row < first_row + row_count; ++row) {
      for (std::int64_t column = 0; column < columns(); column += kRunElements) {
        const std::uint64_t place = scramble(seed_ + row * columns() + column) % kPoolPlaces;
        const std::int64_t bytes = std::min(kRunElements, columns() - column) * element;
        std::memcpy(out, pool_->data() + place * element, bytes);
        out += bytes;
      }
    }
  }

 private:
  Pool pool_;
  std::uint64_t seed_ = 0;
};

class RandomTensors final : public Tensors {
 public:
  RandomTensors(DType dtype, float deviation)
      : dtype_(dtype), around_zero_(make_pool(dtype, 0, deviation)), around_one_(make_pool(dtype, 1, deviation)) {}

  bool stores(const std::string&) const override { return false; }
  std::vector<std::string> stored_names() const override { return {}; }
  DType main_dtype() const override { return dtype_; }

  WeightPtr weight(const std::string& name, const std::vector<std::int64_t>& shape) const override {
    std::int64_t elements = 1;
    for (const std::int64_t size : shape) {
      if (__builtin_mul_overflow(elements, size, &elements) || elements > kMaxRandomElements) {
        fail(ErrorCode::unsupported, "config.json calls for {} of shape {}, but a tensor has at most {} elements", name,
             list_text(shape), kMaxRandomElements);
      }
    }
    const bool is_gain = shape.size() == 1 && name.ends_with("weight");
    return std::make_shared<RandomWeight>(name, dtype_, shape, is_gain ? around_one_ : around_zero_);
  }

 private:
  DType dtype_;
  Pool around_zero_;
  Pool around_one_;
};

}  // namespace

std::unique_ptr<Tensors> random_tensors(DType dtype, float deviation) {
  return std::make_unique<RandomTensors>(dtype, deviation);
}

}  // namespace bolide
