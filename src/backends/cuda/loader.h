// Streams weights to the GPU. Threads read pieces into small pinned buffers, and each piece is copied and packed while
// the next is being read, so host memory stays small whatever the model's size.
#pragma once

#include <span>

#include "runtime/device.h"

namespace bolide::cuda {

// Returns the exponents of the 12-bit weights' OverflowRows.
Buffer load_constants(Device& device, std::span<const PlacedConstant> constants, std::byte* base);

}  // namespace bolide::cuda
