#include "ops/rows.h"

namespace bolide {

std::vector<Type> Expand::infer(const InputTypes&) const { return std::vector(3, Type{DType::i32, {Symbol::rows}}); }

std::vector<Type> Embed::infer(const InputTypes& inputs) const {
  inputs.expect(indexes, {DType::i32, {Symbol::rows}});
  return {{result, {Symbol::rows, inputs[table].width()}}};
}

std::vector<Type> SelectOutputs::infer(const InputTypes& inputs) const {
  inputs.expect(0, {inputs[0].dtype, {Symbol::rows, inputs[0].width()}});
  return {{inputs[0].dtype, {Symbol::outputs, inputs[0].width()}}};
}

std::vector<Type> Sample::infer(const InputTypes& inputs) const {
  inputs.expect(0, {DType::f32, {Symbol::outputs, inputs[0].width()}});
  return {};
}

}  // namespace bolide
