#include "weights/transpose.h"

#include <algorithm>
#include <cstring>

namespace bolide {
namespace {

constexpr std::int64_t kHugePageBytes = 2 << 20;
constexpr std::int64_t kTileRows = 16;

// Goes through a small tile, since the rows on both sides tend to lie a multiple of the cache's way size apart.
template <class Element>
void transpose_rows(const std::byte* source, std::int64_t rows, std::int64_t columns, std::byte* out,
                    std::int64_t out_stride) {
  constexpr std::int64_t kBytes = sizeof(Element), kTileColumns = 32;
  Element tile[kTileColumns][kTileRows];
  for (std::int64_t column = 0; column < columns; column += kTileColumns) {
    const std::int64_t width = std::min(kTileColumns, columns - column);
    for (std::int64_t i = 0; i < rows; ++i) {
      const std::byte* from = source + (i * columns + column) * kBytes;
      for (std::int64_t j = 0; j < width; ++j) std::memcpy(&tile[j][i], from + j * kBytes, kBytes);
    }
    for (std::int64_t j = 0; j < width; ++j) {
      std::byte* to = out + (column + j) * out_stride * kBytes;
      rows == kTileRows ? std::memcpy(to, tile[j], sizeof tile[j]) : std::memcpy(to, tile[j], rows * kBytes);
    }
  }
}

}  // namespace

Transpose::Transpose(WeightPtr matrix)
    : matrix_(std::move(matrix)),
      band_rows_(round_up(divide_up(kHugePageBytes, matrix_->row_bytes()), kTileRows)),
      bands_(divide_up(matrix_->rows(), band_rows_)),
      data_(map_memory(matrix_->bytes() < kHugePageBytes ? matrix_->bytes()
                                                         : round_up(matrix_->bytes(), kHugePageBytes))) {}

std::int64_t Transpose::height_of(std::int64_t band) const {
  return std::min(band_rows_, matrix_->rows() - band * band_rows_);
}

void Transpose::fill(std::int64_t band) {
  const std::lock_guard lock(bands_[band].mutex);
  if (bands_[band].is_filled) return;
  const int element = size_of(matrix_->dtype());
  const auto copy = element == 2 ? transpose_rows<std::uint16_t> : transpose_rows<std::uint32_t>;
  const std::int64_t first = band * band_rows_, height = height_of(band);
  const auto rows = std::make_unique_for_overwrite<std::byte[]>(kTileRows * matrix_->row_bytes());
  for (std::int64_t done = 0; done < height; done += kTileRows) {
    const std::int64_t count = std::min(kTileRows, height - done);
    matrix_->read(first + done, count, rows.get());
    copy(rows.get(), count, matrix_->columns(), data_.get() + first * matrix_->row_bytes() + done * element, height);
  }
  bands_[band].is_filled = true;
}

void Transpose::read(std::int64_t first, std::int64_t count, std::byte* out) {
  const std::int64_t bands = std::ssize(bands_), element = size_of(matrix_->dtype());
  if (!is_filled_) {
    for (std::int64_t band = next_band_++; band < bands; band = next_band_++) fill(band);
    // Waits for the other threads' bands, and tries again those that failed.
    for (std::int64_t band = 0; band < bands; ++band) fill(band);
    is_filled_ = true;
  }
  for (std::int64_t band = 0; band < bands; ++band) {
    const std::int64_t bytes = height_of(band) * element;
    const std::byte* from = data_.get() + band * band_rows_ * matrix_->row_bytes() + first * bytes;
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(out + (i * matrix_->rows() + band * band_rows_) * element, from + i * bytes, bytes);
    }
  }
}

}  // namespace bolide
