// Builds every routine for one instruction set.
#pragma once

#include "backends/cpu/simd/kernels/coded_tile.h"
#include "backends/cpu/simd/kernels/rows.h"
#include "backends/cpu/simd/kernels/tile.h"

namespace bolide::cpu::simd {

template <class Isa>
Routines routines_for() {
  Routines routines{.expand_twelve_bits = expand_twelve_bits<Isa>,
                    .finish = Rows<Isa>::finish,
                    .normalize = Rows<Isa>::normalize,
                    .round = Rows<Isa>::round,
                    .activate = Rows<Isa>::activate,
                    .multiply = Rows<Isa>::multiply,
                    .blend = Rows<Isa>::blend,
                    .rotate = Rows<Isa>::rotate};
  routines.product(DType::f32) = Product<Isa, Widened<Isa, DType::f32>>::routines();
  routines.product(DType::f16) = Product<Isa, Widened<Isa, DType::f16>>::routines();
  routines.product(DType::bf16) = Product<Isa, Widened<Isa, DType::bf16>>::routines();
  routines.int8_product = Product<Isa, ByteCodes<Isa, Code::int8>>::routines();
  routines.fp8_product = Product<Isa, ByteCodes<Isa, Code::fp8>>::routines();
  routines.coded = routines.coded_bf16 = CodedProduct<Isa, FloatCodes<Isa>>::template routines<float>();
  routines.coded_int8 = CodedProduct<Isa, FloatCodes<Isa>>::template routines<std::int8_t>();
  return routines;
}

// The same, with the dot products of bytes.
template <class Isa>
Routines vnni_routines_for() {
  Routines routines = routines_for<Isa>();
  routines.coded_int8 = CodedProduct<Isa, ByteDots<Isa>>::template routines<std::int8_t>();
  return routines;
}

}  // namespace bolide::cpu::simd
