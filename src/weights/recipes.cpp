#include "weights/recipes.h"

#include <algorithm>
#include <cstring>
#include <mutex>

namespace bolide {
namespace {

// Goes through a small tile, since the rows on both sides tend to lie a multiple of the cache's way size apart.
template <class Element>
void transpose(const std::byte* source, std::int64_t source_stride, std::int64_t rows, std::int64_t columns,
               std::byte* out) {
  constexpr std::int64_t kTile = 32, kBytes = sizeof(Element);
  Element tile[kTile][kTile];
  for (std::int64_t row = 0; row < rows; row += kTile) {
    for (std::int64_t column = 0; column < columns; column += kTile) {
      const std::int64_t height = std::min(kTile, rows - row), width = std::min(kTile, columns - column);
      for (std::int64_t j = 0; j < width; ++j) {
        const std::byte* from = source + (column + j) * source_stride + row * kBytes;
        for (std::int64_t i = 0; i < height; ++i) std::memcpy(&tile[i][j], from + i * kBytes, kBytes);
      }
      for (std::int64_t i = 0; i < height; ++i) {
        std::memcpy(out + ((row + i) * columns + column) * kBytes, tile[i], width * kBytes);
      }
    }
  }
}

// Every row of the result needs every row of the source, which is therefore read once and shared among the readers.
class Transposed final : public Weight {
 public:
  explicit Transposed(WeightPtr source)
      : Weight(source->name(), source->dtype(), {source->columns(), source->rows()}), source_(std::move(source)) {}

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    const std::shared_ptr<const std::byte[]> source = borrow_source(row_count);
    const auto copy = size_of(dtype()) == 2 ? transpose<std::uint16_t> : transpose<std::uint32_t>;
    copy(source.get() + first_row * size_of(dtype()), source_->row_bytes(), row_count, columns(), out);
  }

 private:
  std::shared_ptr<const std::byte[]> borrow_source(std::int64_t row_count) const {
    const std::lock_guard lock(mutex_);
    if (!held_) {
      auto data = std::make_unique_for_overwrite<std::byte[]>(bytes());
      source_->read(0, source_->rows(), data.get());
      held_ = std::move(data);
      unread_rows_ = rows();
    }
    unread_rows_ -= row_count;
    return unread_rows_ > 0 ? held_ : std::move(held_);
  }

  WeightPtr source_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const std::byte[]> held_;
  mutable std::int64_t unread_rows_ = 0;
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
