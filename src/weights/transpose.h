// Reading a stored matrix by its columns. Every column needs every stored row, so the matrix is read once, by all the
// threads that want it, and held only until they are done.
#pragma once

#include <atomic>

#include <memory>
#include <mutex>
#include <vector>

#include "core/mapped_memory.h"
#include "core/weight.h"

namespace bolide {

// Of a matrix with elements of 2 or 4 bytes. May be used from several threads at once.
class Transpose {
 public:
  explicit Transpose(WeightPtr matrix);

  // Writes columns of the matrix as rows.
  void read(std::int64_t first, std::int64_t count, std::byte* out);

 private:
  // A run of the matrix's rows, which is transposed apart from the others.
  struct Band {
    std::mutex mutex;
    bool is_filled = false;
  };

  void fill(std::int64_t band);
  std::int64_t height_of(std::int64_t band) const;

  WeightPtr matrix_;
  std::int64_t band_rows_;
  std::vector<Band> bands_;
  std::atomic<std::int64_t> next_band_ = 0;
  std::atomic<bool> is_filled_ = false;
  Buffer data_;
};

// Holds something that reading a weight needs, from the first read until each row has been read.
template <class Held>
class WhileReading {
 public:
  explicit WhileReading(std::int64_t rows) : rows_(rows) {}

  // Makes it from `arguments` if it is not there.
  template <class... Arguments>
  std::shared_ptr<Held> borrow(std::int64_t first_row, std::int64_t row_count, const Arguments&... arguments) {
    const std::lock_guard lock(mutex_);
    if (!held_) {
      held_ = std::make_shared<Held>(arguments...);
      was_read_.assign(rows_, false);
      unread_rows_ = rows_;
    }
    for (std::int64_t row = first_row; row < first_row + row_count; ++row) {
      unread_rows_ -= !was_read_[row];
      was_read_[row] = true;
    }
    return unread_rows_ > 0 ? held_ : std::move(held_);
  }

 private:
  std::int64_t rows_;
  std::mutex mutex_;
  std::shared_ptr<Held> held_;
  std::vector<bool> was_read_;
  std::int64_t unread_rows_ = 0;
};

}  // namespace bolide
