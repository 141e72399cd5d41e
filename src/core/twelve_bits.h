// Lossless packing of bfloat16 weights into 12 bits. In a run of 128 weights nearly all exponents lie within 16 of the
// largest, so each weight keeps its sign and mantissa and 4 bits of exponent. Back ends store the exceptions apart.
#pragma once

#include "core/weight.h"

namespace bolide {

inline constexpr int kTwelveBitRun = 128;
inline constexpr int kTwelveBitWindow = 16;

// Whether few enough weights fall outside their window, going by a sample of the rows.
bool twelve_bits_pay(const Weight& weight);

}  // namespace bolide
