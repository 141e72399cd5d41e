#include "ir/type.h"

namespace bolide {

std::int64_t Type::elements(const Sizes& sizes) const {
  std::int64_t count = 1;
  for (const Dim& dim : shape) count *= dim.at(sizes);
  return count;
}

std::string to_string(const Type& type) {
  std::string text = std::string(name_of(type.dtype)) + "[";
  for (const Dim& dim : type.shape) {
    if (&dim != type.shape.data()) text += ", ";
    text += dim.symbol == Symbol::none ? std::to_string(dim.size) : dim.symbol == Symbol::rows ? "rows" : "outputs";
  }
  return text + "]";
}

}  // namespace bolide
