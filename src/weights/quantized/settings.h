// The readers of each tool's settings, and what they share.
#pragma once

#include <initializer_list>

#include "weights/quantized/scheme.h"

namespace bolide {

Scheme read_compressed_tensors(const Config& settings);

// Returns the key's text, or `fallback` without one. Fails with `unsupported` unless it is among `supported`, which are
// in lower case.
std::string choice_of(const Config& settings, std::string_view key, std::string_view fallback,
                      std::initializer_list<std::string_view> supported);
// The integer code with as many bits as the key says.
Code integer_code(const Config& settings, std::string_view key, std::initializer_list<int> supported);
// Sets the layer's block from a list of rows and columns.
void read_block(const Config& settings, std::string_view key, LayerScheme& layer);
// Fails with `unsupported` if the key has a value other than false, {} or [].
void refuse_if_set(const Config& settings, std::string_view key);

}  // namespace bolide
