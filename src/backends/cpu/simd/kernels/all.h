// Builds every routine for one instruction set.
#pragma once

#include "backends/cpu/simd/kernels/rows.h"
#include "backends/cpu/simd/kernels/tile.h"

namespace bolide::cpu::simd {

template <class Isa>
Routines routines_for() {
  Routines routines{.finish = Rows<Isa>::finish,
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
  return routines;
}

}  // namespace bolide::cpu::simd
