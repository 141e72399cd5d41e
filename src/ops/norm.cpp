#include "ops/norm.h"

#include "core/error.h"
#include "core/portable.h"

namespace bolide {

std::vector<Type> Norm::infer(const InputTypes& inputs) const {
  const std::int64_t group = inputs[gain].width();
  if (inputs[x].width() % group != 0) {
    fail(ErrorCode::invalid_argument, "a gain of {} does not divide a row of {}", group, inputs[x].width());
  }
  inputs.expect(gain, {DType::f32, {group}});
  inputs.expect(bias, {DType::f32, {group}});
  return {inputs[x]};
}

Type Prescale::squares_type(const Type& input) {
  return {DType::f32, {input.shape.front(), divide_up(input.width(), kColumns)}};
}

std::vector<Type> Prescale::infer(const InputTypes& inputs) const {
  inputs.expect(gain, {DType::f32, {inputs[x].width()}});
  return {inputs[x], squares_type(inputs[x])};
}

}  // namespace bolide
