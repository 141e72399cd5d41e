#include "weights/quantized/unpacked.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/error.h"
#include "core/vectorized.h"
#include "weights/transpose.h"

namespace bolide {
namespace {

// Turns stored bits into a code's byte.
struct Recoding {
  explicit Recoding(const PackedNumbers& numbers)
      : mask((1 << numbers.bits) - 1), bias(numbers.sign == PackedNumbers::raw ? 0 : 1 << (numbers.bits - 1)) {
    addend = numbers.sign == PackedNumbers::twos_complement ? bias : numbers.addend;
  }
  std::uint8_t operator()(std::uint8_t bits) const { return ((bits + addend) & mask) - bias; }

  std::uint8_t mask;
  std::uint8_t bias;
  std::uint8_t addend = 0;
};

template <class Word>
Word word_at(const std::uint8_t* row, std::int64_t index) {
  Word word;
  std::memcpy(&word, row + index * sizeof word, sizeof word);
  return word;
}

template <int kBits>
[[gnu::always_inline]] inline std::int64_t unpack_whole_bytes(const std::uint8_t* __restrict row, std::int64_t count,
                                                              Recoding recode, std::uint8_t* __restrict out) {
  constexpr int kEach = 8 / kBits;
  for (std::int64_t i = 0; i < count / kEach; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kEach; ++j) out[i * kEach + j] = recode(row[i] >> j * kBits);
  }
  return count / kEach * kEach;
}

// May read up to 8 bytes past the row.
BOLIDE_VECTORIZED void unpack_across(const std::uint8_t* __restrict row, std::int64_t count, int bits, Recoding recode,
                                     std::uint8_t* __restrict out) {
  std::int64_t done = 0;
  if (bits == 2) done = unpack_whole_bytes<2>(row, count, recode, out);
  if (bits == 4) done = unpack_whole_bytes<4>(row, count, recode, out);
  if (bits == 8) done = unpack_whole_bytes<8>(row, count, recode, out);
  for (; done + 8 <= count; done += 8) {
    const auto eight = word_at<std::uint64_t>(row + done / 8 * bits, 0);
#pragma GCC unroll 8
    for (int j = 0; j < 8; ++j) out[done + j] = recode(eight >> j * bits);
  }
  for (; done < count; ++done) out[done] = recode(word_at<std::uint16_t>(row + done * bits / 8, 0) >> done * bits % 8);
}

// Numbers that do not end in `row` go on in `next`.
BOLIDE_VECTORIZED void unpack_down(const std::uint8_t* __restrict row, const std::uint8_t* __restrict next,
                                   int word_bytes, std::int64_t count, int shift, Recoding recode,
                                   std::uint8_t* __restrict out) {
  if (word_bytes == 1) {
    for (std::int64_t i = 0; i < count; ++i) out[i] = recode(row[i] >> shift);
  } else if (!next) {
    for (std::int64_t i = 0; i < count; ++i) out[i] = recode(word_at<std::uint32_t>(row, i) >> shift);
  } else {
    for (std::int64_t i = 0; i < count; ++i) {
      out[i] = recode(word_at<std::uint32_t>(row, i) >> shift | word_at<std::uint32_t>(next, i) << (32 - shift));
    }
  }
}

// Some rows of a stored matrix, or of its transpose.
class RowWindow {
 public:
  RowWindow(const WeightPtr& matrix, std::optional<Transpose>& transpose, std::int64_t first, std::int64_t end)
      : first_(first),
        row_bytes_(transpose ? matrix->rows() * size_of(matrix->dtype()) : matrix->row_bytes()),
        data_(std::make_unique_for_overwrite<std::byte[]>((end - first) * row_bytes_ + kSlack)) {
    transpose ? transpose->read(first, end - first, data_.get()) : matrix->read(first, end - first, data_.get());
    std::memset(data_.get() + (end - first) * row_bytes_, 0, kSlack);
  }

  const std::uint8_t* operator[](std::int64_t row) const {
    return reinterpret_cast<const std::uint8_t*>(data_.get() + (row - first_) * row_bytes_);
  }

 private:
  static constexpr std::int64_t kSlack = 8;

  std::int64_t first_;
  std::int64_t row_bytes_;
  std::unique_ptr<std::byte[]> data_;
};

// Some rows of packed numbers.
class NumberWindow {
 public:
  NumberWindow(const PackedNumbers& numbers, std::optional<Transpose>& transpose, std::int64_t first, std::int64_t end)
      : numbers_(numbers),
        word_bits_(8 * size_of(numbers.matrix->dtype())),
        row_bits_(numbers.direction == PackedNumbers::across ? word_bits_ : numbers.bits),
        rows_(numbers.matrix, transpose, first * row_bits_ / word_bits_, divide_up(end * row_bits_, word_bits_)) {}

  void unpack(std::int64_t row, std::int64_t count, std::uint8_t* out) const {
    const Recoding recode(numbers_);
    if (numbers_.direction == PackedNumbers::across)
      return unpack_across(rows_[row], count, numbers_.bits, recode, out);
    if (numbers_.direction == PackedNumbers::interleaved) row = row / 8 * 8 + row % 2 * 4 + row % 8 / 2;
    const std::int64_t word = row * row_bits_ / word_bits_;
    const auto shift = static_cast<int>(row * row_bits_ % word_bits_);
    const std::uint8_t* next = shift + row_bits_ > word_bits_ ? rows_[word + 1] : nullptr;
    unpack_down(rows_[word], next, word_bits_ / 8, count, shift, recode, out);
  }

 private:
  const PackedNumbers& numbers_;
  int word_bits_;
  int row_bits_;  // How far down the stored matrix each row of numbers reaches.
  RowWindow rows_;
};

struct Transposes {
  explicit Transposes(const PackedLayer& layer) {
    if (layer.codes.transposed) codes.emplace(layer.codes.matrix);
    if (layer.scales.transposed) scales.emplace(layer.scales.matrix);
    if (layer.zero_points.transposed) zero_points.emplace(layer.zero_points.matrix);
  }

  std::optional<Transpose> codes, scales, zero_points;
};

class Unpacked final : public Weight {
 public:
  Unpacked(std::string name, DType dtype, PackedLayer layer)
      : Weight(std::move(name), dtype, {layer.rows, layer.columns}, layer.format),
        layer_(std::move(layer)),
        transposes_(rows()) {
    const PackedScales& scales = layer_.scales;
    if (scales.type == PackedScales::floats) return;
    for (int byte = 0; byte < 256; ++byte) {
      const float power = byte == 255 ? NAN : std::ldexp(1.0f, byte - 127);
      byte_scales_[byte] =
          (scales.type == PackedScales::e4m3 ? value_of(Code::fp8, byte) : power) * scales.factor / scales.divisor;
    }
  }

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    constexpr std::int64_t kWindowRows = 32;  // Few enough to stay in the cache.
    const std::shared_ptr<Transposes> transposes = transposes_.borrow(first_row, row_count, layer_);
    for (std::int64_t done = 0; done < row_count; done += kWindowRows) {
      const std::int64_t first = first_row + done, end = first + std::min(kWindowRows, row_count - done);
      read_codes(*transposes, first, end, out + done * row_bytes());
      read_scales(*transposes, first, end, out + done * row_bytes());
    }
  }

 private:
  void read_codes(Transposes& transposes, std::int64_t first, std::int64_t end, std::byte* out) const {
    const NumberWindow codes(layer_.codes, transposes.codes, first, end);
    const std::int64_t count = columns();
    std::vector<std::uint8_t> stored(layer_.order.size());
    for (std::int64_t row = first; row < end; ++row, out += row_bytes()) {
      auto* __restrict target = reinterpret_cast<std::uint8_t*>(out);
      codes.unpack(row, count, stored.empty() ? target : stored.data());
      const std::uint8_t* source = stored.data();
      for (const std::int32_t column : layer_.order) *target++ = source[column];
      std::fill(out + count, out + layer_.format.scales_at(count), std::byte{});
    }
  }

  void read_scales(Transposes& transposes, std::int64_t first, std::int64_t end, std::byte* out) const {
    const Format& to = layer_.format;
    const std::int64_t groups = to.groups(columns());
    const std::int64_t first_block = first / layer_.block_rows, end_block = divide_up(end, layer_.block_rows);
    const RowWindow stored(layer_.scales.matrix, transposes.scales, first_block, end_block);
    std::optional<NumberWindow> stored_zeros;
    if (layer_.zero_points.matrix)
      stored_zeros.emplace(layer_.zero_points, transposes.zero_points, first_block, end_block);

    std::vector<float> scales(groups);
    std::vector<std::uint8_t> zeros(groups);
    for (std::int64_t row = first; row < end; ++row, out += row_bytes()) {
      const std::uint8_t* source = stored[row / layer_.block_rows];
      if (layer_.scales.type == PackedScales::floats) {
        convert(source, layer_.scales.matrix->dtype(), scales.data(), DType::f32, groups);
      } else {
        for (std::int64_t i = 0; i < groups; ++i) scales[i] = byte_scales_[source[i]];
      }
      std::memcpy(out + to.scales_at(columns()), scales.data(), 4 * groups);

      if (stored_zeros) stored_zeros->unpack(row / layer_.block_rows, groups, zeros.data());
      if (to.has_offsets) {
        for (std::int64_t i = 0; i < groups; ++i) scales[i] *= static_cast<float>(-static_cast<std::int8_t>(zeros[i]));
        std::memcpy(out + to.offsets_at(columns()), scales.data(), 4 * groups);
      } else if (stored_zeros && std::ranges::count(zeros, 0) != groups) {
        fail(ErrorCode::corrupt, "the settings say that {} is symmetric, but {} puts zero elsewhere in row {}", name(),
             layer_.zero_points.matrix->name(), row);
      }
    }
  }

  PackedLayer layer_;
  std::array<float, 256> byte_scales_{};
  mutable WhileReading<Transposes> transposes_;
};

}  // namespace

WeightPtr unpacked(std::string name, DType dtype, PackedLayer layer) {
  return std::make_shared<Unpacked>(std::move(name), dtype, std::move(layer));
}

}  // namespace bolide
