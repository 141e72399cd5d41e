// The stored tensors below one path, with checks of type and shape whose errors name the tensor.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "weights/tensors.h"

namespace bolide {

class LayerTensors {
 public:
  LayerTensors(const Safetensors& tensors, std::string path) : tensors_(tensors), path_(std::move(path)) {}

  std::string name_of(std::string_view part) const { return path_ + "." + std::string(part); }
  bool has(std::string_view part) const { return tensors_.stores(name_of(part)); }
  // The first of these that is stored, or else the first.
  std::string_view either(std::initializer_list<std::string_view> parts) const;
  // Fails if it is not stored.
  const TensorEntry& entry(std::string_view part) const;

  // Dimensions of 1 are not compared, since tools differ in whether they keep them.
  WeightPtr matrix(std::string_view part, std::initializer_list<std::string_view> types, std::int64_t rows,
                   std::int64_t columns);
  WeightPtr float_matrix(std::string_view part, std::int64_t rows, std::int64_t columns) {
    return matrix(part, {"F32", "F16", "BF16"}, rows, columns);
  }
  // These read at once.
  std::vector<float> floats(std::string_view part, std::int64_t count);
  std::vector<std::int64_t> integers(std::string_view part, std::int64_t count);
  // A positive, finite number.
  float scale(std::string_view part);
  // Lets a tensor be stored if it holds only zeros, and tells whether it does.
  bool skip_zeros(std::string_view part);

  const std::vector<std::string>& used() const { return used_; }

 private:
  const Safetensors& tensors_;
  std::string path_;
  std::vector<std::string> used_;
};

}  // namespace bolide
