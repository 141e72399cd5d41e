// The oracle for every other back end: plain loops over the unfused ops, summing in double precision. It refuses every
// fused form, so a graph that is compiled for it stays as it was written.
#pragma once

#include "runtime/tactic.h"

namespace bolide::cpu::reference {

const Target& target();

}  // namespace bolide::cpu::reference
