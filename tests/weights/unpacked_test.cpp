#include "weights/quantized/unpacked.h"

#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "core/quantized.h"
#include "weights/fixtures.h"

namespace bolide::test {
namespace {

// Random words, which count how many of their rows are read.
class NoisyWords final : public Weight {
 public:
  NoisyWords(std::int64_t rows, std::int64_t columns)
      : Weight("words", DType::i32, {rows, columns}), words(rows * columns) {
    std::ranges::generate(words, std::mt19937(rows));
  }
  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    if (breaks.exchange(false)) fail(ErrorCode::io, "the disk is gone");
    rows_read += row_count;
    std::memcpy(out, &words[first_row * columns()], row_count * row_bytes());
  }

  std::vector<std::uint32_t> words;
  mutable std::atomic<std::int64_t> rows_read = 0;
  mutable std::atomic<bool> breaks = false;
};

// Large enough to be transposed in several bands.
constexpr std::int64_t kAwqRows = 1032, kAwqColumns = 4200;

WeightPtr awq_layer(const WeightPtr& words) {
  return unpacked("w", DType::f32,
                  {.format = {Code::int4},
                   .rows = kAwqRows,
                   .columns = kAwqColumns,
                   .block_rows = kAwqRows,
                   .codes = {words, true, 4, PackedNumbers::interleaved, PackedNumbers::biased},
                   .scales = {weight_from("scale", {1, 1}, {1})}});
}

TEST(Unpacked, ReadsATransposedMatrixOnceAPassWhateverTheThreadsAskFor) {
  const auto stored = std::make_shared<NoisyWords>(kAwqColumns, kAwqRows / 8);
  const WeightPtr weight = awq_layer(stored);
  for (const std::int64_t run : {8, 203, 1}) {
    std::vector<std::byte> found(weight->bytes());
    std::atomic<std::int64_t> next = 0;
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (std::int64_t row = 0; (row = next.fetch_add(run)) < kAwqRows;) {
          weight->read(row, std::min(run, kAwqRows - row), &found[row * weight->row_bytes()]);
        }
      });
    }
    threads.clear();
    EXPECT_EQ(stored->rows_read.exchange(0), kAwqColumns);
    for (std::int64_t at = 0; at < kAwqRows * kAwqColumns; at += 11) {
      constexpr int kNibbleOfRow[] = {0, 4, 1, 5, 2, 6, 3, 7};
      const std::int64_t row = at / kAwqColumns, column = at % kAwqColumns;
      const int nibble = stored->words[column * stored->columns() + row / 8] >> 4 * kNibbleOfRow[row % 8] & 15;
      ASSERT_EQ(static_cast<std::int8_t>(found[row * weight->row_bytes() + column]), nibble - 8) << at;
    }
  }
}

TEST(Unpacked, RecoversFromAFailedRead) {
  const auto stored = std::make_shared<NoisyWords>(kAwqColumns, kAwqRows / 8);
  const WeightPtr weight = awq_layer(stored);
  std::vector<std::byte> found(weight->row_bytes()), expected(found.size());
  stored->breaks = true;
  EXPECT_TRUE(fails(ErrorCode::io, "gone", [&] { weight->read(3, 1, found.data()); }));
  weight->read(3, 1, found.data());
  awq_layer(stored)->read(3, 1, expected.data());
  EXPECT_EQ(found, expected);
}

}  // namespace
}  // namespace bolide::test
