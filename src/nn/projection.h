// The weights of a product, with what a quantized one does to its input first.
#pragma once

#include "nn/scope.h"

namespace bolide::nn {

struct Projection {
  QuantizedLayer layer;  // Of a layer that is not quantized, only the weight is set.
  WeightPtr bias;        // May be null.
  // For a slice of a module: that module's path, and the slice's first row in it.
  std::string module;
  int first_row = 0;
};

// The layer at `scope`, if the checkpoint's scheme quantizes it.
std::optional<QuantizedLayer> take_quantized(const Scope& scope, const LayerShape& shape);

// Layers that treat one input alike share the nodes that do it, so that the compiler can still merge them.
Value project(const Scope& scope, const Value& x, const Projection& projection, DType result);

}  // namespace bolide::nn
