#include "ops/rotary.h"

#include "core/error.h"

namespace bolide {

std::vector<Type> Rotations::infer(const InputTypes& inputs) const {
  inputs.expect(0, {DType::f32, {inputs[0].width()}});
  return {{DType::f32, {Symbol::rows, 2 * inputs[0].width()}}};
}

std::vector<Type> Rotate::infer(const InputTypes& inputs) const {
  const std::int64_t head_size = inputs[rotations].width();
  if (inputs[x].width() % head_size != 0) {
    fail(ErrorCode::invalid_argument, "heads of {} do not divide a row of {}", head_size, inputs[x].width());
  }
  inputs.expect(rotations, {DType::f32, {Symbol::rows, head_size}});
  return {inputs[x]};
}

}  // namespace bolide
