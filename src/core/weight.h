// A weight is a lazy recipe: nothing is read until a device asks for some of its rows. Compiling a model and planning
// its memory therefore touch no weight data, and loading streams through small buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/format.h"

namespace bolide {

// The first dimension counts rows; the others make up a row. A quantized weight has rows as its Format lays them out,
// and its dtype is the type that it is decoded to.
class Weight {
 public:
  Weight(std::string name, DType dtype, std::vector<std::int64_t> shape, std::optional<Format> format = std::nullopt);
  virtual ~Weight() = default;

  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }
  const std::optional<Format>& format() const { return format_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t rows() const { return shape_.empty() ? 1 : shape_.front(); }
  std::int64_t columns() const { return columns_; }
  std::int64_t row_bytes() const { return format_ ? format_->row_bytes(columns_) : columns_ * size_of(dtype_); }
  std::int64_t bytes() const { return rows() * row_bytes(); }

  // Writes the rows densely. May be called from several threads at once.
  virtual void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const = 0;

 private:
  std::string name_;
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::optional<Format> format_;
  std::int64_t columns_ = 1;
};

using WeightPtr = std::shared_ptr<const Weight>;

// Makes each row from the same row of another weight.
class MappedRows : public Weight {
 public:
  MappedRows(WeightPtr source, DType dtype, std::optional<Format> format);
  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const final;

 protected:
  const Weight& source() const { return *source_; }

 private:
  virtual void map(const std::byte* row, std::byte* out) const = 0;

  WeightPtr source_;
};

// A null source stands for rows of zeros.
struct RowRun {
  WeightPtr source;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

// Slices, concatenates and reorders. The sources agree in type, format and row shape, and there is at least one.
WeightPtr join_rows(std::string name, std::vector<RowRun> runs);

// Returns `weight` itself if it has that type. A quantized weight keeps its codes.
WeightPtr converted(WeightPtr weight, DType dtype);

WeightPtr weight_from(std::string name, std::vector<std::int64_t> shape, std::vector<float> values);

}  // namespace bolide
