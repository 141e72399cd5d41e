#include "ops/linear.h"

#include "ops/norm.h"

namespace bolide {

std::string Linear::name() const {
  if (append) return "linear+append_kv";
  if (gated) return rounding ? "linear+gate+quantize" : "linear+gate";
  return activation == Activation::none ? "linear" : "linear+activate";
}

std::vector<Type> Linear::infer(const InputTypes& inputs) const {
  const Dim rows = inputs[x].shape.front();
  const std::int64_t out = inputs[weight].shape.front().size;
  inputs.expect(weight, {inputs[weight].dtype, {out, inputs[x].width()}});
  inputs.expect(bias, {DType::f32, {out}});
  inputs.expect(squares, Prescale::squares_type(inputs[x]));

  inputs.expect(x_scales, {DType::f32, {rows}});
  if (inputs.optional(addend)) inputs.expect(addend, {inputs[addend].dtype, {rows, out}});

  const Type product{result, {rows, gated ? out / 2 : out}};
  inputs.expect(residual, product);
  inputs.expect(next_gain, {DType::f32, {out}});
  if (inputs.optional(next_gain)) return {product, product, Prescale::squares_type(product)};
  if (rounding) return Quantize(*rounding).infer(InputTypes({&product}));
  if (!append) return {product};
  return AppendKv(*append).infer(
      InputTypes({&product, nullptr, nullptr, &inputs[entries], inputs.optional(rotations)}));
}

bool has_epilogue(const Node& linear) {
  const Linear& op = *linear.as<Linear>();
  return op.activation != Activation::none || op.gated || op.append || linear.has_input(Linear::residual);
}

}  // namespace bolide
