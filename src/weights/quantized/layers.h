// Quantized layers, whatever their source: a weight in the one Format, and what is done to the input beforehand.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/weight.h"
#include "weights/quantized/scheme.h"

namespace bolide {

class Safetensors;

// The input is scaled, rounded and then permuted. An empty list leaves it as it is.
struct QuantizedLayer {
  WeightPtr weight;
  std::vector<float> column_scales;
  std::optional<InputRounding> rounding;
  float static_scale = 0;            // If the rounding is static.
  std::vector<std::int32_t> order;   // Column i of the weight goes with column order[i] of the input.
  std::vector<std::string> tensors;  // The stored tensors that belong to it.
};

struct LayerShape {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  LayerKind kind = LayerKind::linear;
};

// Of a KV cache in FP8.
struct CacheScales {
  float key = 1;
  float value = 1;
  std::vector<std::string> tensors;
};

class QuantizedLayers {
 public:
  explicit QuantizedLayers(Scheme scheme) : scheme_(std::move(scheme)) {}
  virtual ~QuantizedLayers() = default;

  const Scheme& scheme() const { return scheme_; }
  // Unset if the layer is not quantized. Reads only the small tensors that shape the graph.
  virtual std::optional<QuantizedLayer> layer(const std::string& path, const LayerShape& shape) const = 0;
  virtual CacheScales cache_scales(const std::string& attention_path) const = 0;

 private:
  Scheme scheme_;
};

// Each layer's tensors are checked when it is asked for.
std::unique_ptr<QuantizedLayers> stored_layers(Scheme scheme, std::shared_ptr<const Safetensors> tensors, DType dtype);

// Codes are spread as real ones are, and values have this deviation.
std::unique_ptr<QuantizedLayers> random_layers(Scheme scheme, DType dtype, float deviation);

}  // namespace bolide
