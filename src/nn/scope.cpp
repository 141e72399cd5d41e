#include "nn/scope.h"

namespace bolide::nn {

Scope Scope::operator/(std::string_view name) const {
  Scope inner = *this;
  inner.path_.append(path_.empty() ? "" : ".").append(name);
  return inner;
}

std::vector<Block> Scope::blocks(std::string_view name, int count) const {
  std::vector<Block> result;
  for (int index = 0; index < count; ++index) result.push_back({*this / name / std::to_string(index), index});
  return result;
}

WeightPtr Scope::matrix(std::string_view name, std::int64_t rows, std::int64_t columns) const {
  return network_->take((*this / name).path_, {rows, columns}, network_->precision().weights);
}

WeightPtr Scope::vector(std::string_view name, std::int64_t size) const {
  return network_->take((*this / name).path_, {size}, DType::f32);
}

bool Scope::stores(std::string_view name) const { return network_->checkpoint().stores((*this / name).path_); }

void Scope::ignore(std::string_view name) const { network_->ignore((*this / name).path_); }

}  // namespace bolide::nn
