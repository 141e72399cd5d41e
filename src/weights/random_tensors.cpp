#include <cmath>
#include <random>

#include "core/error.h"
#include "weights/random_runs.h"
#include "weights/tensors.h"

namespace bolide {
namespace {

constexpr std::int64_t kMaxRandomElements = std::int64_t{1} << 36;

using Pool = std::shared_ptr<const std::vector<std::byte>>;

Pool make_pool(DType dtype, float mean, float deviation) {
  constexpr float kSmallest = 1e-7f;  // Not yet zero in float16.
  std::mt19937 generator;
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(RandomRuns::kPoolSize);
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
      : Weight(name, dtype, std::move(shape)), runs_(name), pool_(std::move(pool)) {}

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    for (std::int64_t i = 0; i < row_count; ++i) {
      runs_.copy(pool_->data(), size_of(dtype()), first_row + i, columns(), out + i * row_bytes());
    }
  }

 private:
  RandomRuns runs_;
  Pool pool_;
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
