// Adapters of low ranks let a kernel do with less memory. A step says whether it has any others.
#pragma once

#include <cstdint>

namespace bolide {

inline constexpr int kLowTotalRank = 128;
// Among a step's conditions if one of its adapters has an entry whose ranks add up to more than kLowTotalRank.
inline constexpr std::uint32_t kHighRanks = 1U << 31;

}  // namespace bolide
