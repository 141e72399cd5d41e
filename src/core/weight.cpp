#include "core/weight.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace bolide {
namespace {

class JoinedRows final : public Weight {
 public:
  JoinedRows(std::string name, DType dtype, std::vector<std::int64_t> shape, std::optional<Format> format,
             std::vector<RowRun> runs)
      : Weight(std::move(name), dtype, std::move(shape), format), runs_(std::move(runs)) {
    for (const RowRun& run : runs_) ends_.push_back((ends_.empty() ? 0 : ends_.back()) + run.count);
  }

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    for (auto i = std::ranges::upper_bound(ends_, first_row) - ends_.begin(); row_count > 0; ++i) {
      const RowRun& run = runs_[i];
      const std::int64_t left = ends_[i] - first_row, count = std::min(left, row_count);
      if (run.source) {
        run.source->read(run.first + run.count - left, count, out);
      } else {
        std::memset(out, 0, count * row_bytes());
      }
      first_row += count;
      row_count -= count;
      out += count * row_bytes();
    }
  }

 private:
  std::vector<RowRun> runs_;
  std::vector<std::int64_t> ends_;
};

class Converted final : public MappedRows {
 public:
  Converted(WeightPtr source, DType dtype) : MappedRows(std::move(source), dtype, std::nullopt) {}

 private:
  void map(const std::byte* row, std::byte* out) const override {
    convert(row, source().dtype(), out, dtype(), columns());
  }
};

class InMemory final : public Weight {
 public:
  InMemory(std::string name, std::vector<std::int64_t> shape, std::vector<float> values)
      : Weight(std::move(name), DType::f32, std::move(shape)), values_(std::move(values)) {
    if (std::ssize(values_) != rows() * columns()) {
      fail(ErrorCode::internal, "{} needs {} values, found {}", this->name(), rows() * columns(), values_.size());
    }
  }

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    std::memcpy(out, values_.data() + first_row * columns(), row_count * row_bytes());
  }

 private:
  std::vector<float> values_;
};

}  // namespace

Weight::Weight(std::string name, DType dtype, std::vector<std::int64_t> shape, std::optional<Format> format)
    : name_(std::move(name)), dtype_(dtype), shape_(std::move(shape)), format_(format) {
  for (std::size_t i = 1; i < shape_.size(); ++i) columns_ *= shape_[i];
}

MappedRows::MappedRows(WeightPtr source, DType dtype, std::optional<Format> format)
    : Weight(source->name(), dtype, source->shape(), format), source_(std::move(source)) {}

void MappedRows::read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const {
  constexpr std::int64_t kPieceBytes = 256 << 10;
  const std::int64_t source_bytes = source_->row_bytes(),
                     piece_rows = std::min(row_count, kPieceBytes / source_bytes + 1);
  const auto piece = std::make_unique_for_overwrite<std::byte[]>(piece_rows * source_bytes);
  for (std::int64_t done = 0; done < row_count; done += piece_rows) {
    const std::int64_t count = std::min(piece_rows, row_count - done);
    source_->read(first_row + done, count, piece.get());
    for (std::int64_t i = 0; i < count; ++i) map(piece.get() + i * source_bytes, out + (done + i) * row_bytes());
  }
}

WeightPtr join_rows(std::string name, std::vector<RowRun> runs) {
  const WeightPtr model = std::ranges::find_if(runs, [](const RowRun& run) { return run.source != nullptr; })->source;
  std::vector<std::int64_t> shape = model->shape();
  shape.front() = 0;
  for (const auto& [source, first, count] : runs) {
    shape.front() += count;
    if (source && (source->dtype() != model->dtype() || source->format() != model->format() ||
                   source->columns() != model->columns() || first < 0 || first + count > source->rows())) {
      fail(ErrorCode::internal, "rows {} to {} of {} cannot be part of {}", first, first + count, source->name(), name);
    }
  }
  return std::make_shared<JoinedRows>(std::move(name), model->dtype(), std::move(shape), model->format(),
                                      std::move(runs));
}

WeightPtr converted(WeightPtr weight, DType dtype) {
  if (weight->dtype() == dtype) return weight;
  if (!weight->format()) return std::make_shared<Converted>(std::move(weight), dtype);
  return std::make_shared<JoinedRows>(weight->name(), dtype, weight->shape(), weight->format(),
                                      std::vector<RowRun>{{weight, 0, weight->rows()}});
}

WeightPtr weight_from(std::string name, std::vector<std::int64_t> shape, std::vector<float> values) {
  return std::make_shared<InMemory>(std::move(name), std::move(shape), std::move(values));
}

}  // namespace bolide
