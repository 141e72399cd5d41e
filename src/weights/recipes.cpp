#include "weights/recipes.h"

#include <algorithm>
#include <cstring>

#include "weights/transpose.h"

namespace bolide {
namespace {

class Transposed final : public Weight {
 public:
  explicit Transposed(WeightPtr source)
      : Weight(source->name(), source->dtype(), {source->columns(), source->rows()}),
        source_(std::move(source)),
        transpose_(rows()) {}

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    transpose_.borrow(first_row, row_count, source_)->read(first_row, row_count, out);
  }

 private:
  WeightPtr source_;
  mutable WhileReading<Transpose> transpose_;
};

}  // namespace

WeightPtr transposed(WeightPtr matrix) { return std::make_shared<Transposed>(std::move(matrix)); }

bool same_values(const Weight& first, const Weight& second) {
  const std::int64_t piece_rows = (256 << 10) / first.row_bytes() + 1;
  std::vector<std::byte> left(piece_rows * first.row_bytes()), right(left.size());
  for (std::int64_t row = 0; row < first.rows(); row += piece_rows) {
    const std::int64_t count = std::min(piece_rows, first.rows() - row);
    first.read(row, count, left.data());
    second.read(row, count, right.data());
    if (std::memcmp(left.data(), right.data(), count * first.row_bytes()) != 0) return false;
  }
  return true;
}

}  // namespace bolide
