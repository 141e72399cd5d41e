// A weight is a lazy recipe: nothing is read until a device asks for some of its rows. Compiling a model and planning
// its memory therefore touch no weight data, and loading streams through small buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace bolide {

// The first dimension counts rows; the others make up a row.
class Weight {
 public:
  Weight(std::string name, DType dtype, std::vector<std::int64_t> shape);
  virtual ~Weight() = default;

  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t rows() const { return shape_.empty() ? 1 : shape_.front(); }
  std::int64_t columns() const { return columns_; }
  std::int64_t row_bytes() const { return columns_ * size_of(dtype_); }
  std::int64_t bytes() const { return rows() * row_bytes(); }

  // Writes the rows densely. May be called from several threads at once.
  virtual void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const = 0;

 private:
  std::string name_;
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::int64_t columns_ = 1;
};

using WeightPtr = std::shared_ptr<const Weight>;

// A null source stands for rows of zeros.
struct RowRun {
  WeightPtr source;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

// Slices, concatenates and reorders. The sources agree in type and row shape, and there is at least one.
WeightPtr join_rows(std::string name, std::vector<RowRun> runs);

// Returns `weight` itself if it has that type.
WeightPtr converted(WeightPtr weight, DType dtype);

WeightPtr weight_from(std::string name, std::vector<std::int64_t> shape, std::vector<float> values);

}  // namespace bolide
