// One decoder for each Encoding, shared by all kernels that read weights and by the one that packs them.
//
// Word q of each of a lane's blocks, taken together, holds columns 2 q and 2 q + 1 of each chunk of its unit, in both
// rows. So a lane that loads whole blocks has whole chunks, while four lanes that load one word each have just what
// wgmma expects of them.
//
//   chunk(u, i)                       which of the slab's 16 chunks is the unit's i-th
//   first_tile_in(block)              the first of the slab's two tiles that needs the block
//   Side, load_side(...)              what a unit needs besides its blocks
//   decode(words, side, half, i)      two neighbouring weights of row g + 8 * half, as T
//   correct(pairs, side, tile, ...)   puts right the few in one of the slab's tiles that decode() cannot give
//   encode(words, half, i, odd, x)    the reverse of decode(), for one weight
#pragma once

#include "backends/cuda/tile/elements.cuh"
#include "backends/cuda/tile/weight_layout.h"

namespace bolide::cuda {

inline constexpr std::uint32_t kBothHalves = 0x10001;

BOLIDE_DEVICE std::uint32_t shift_left(std::uint32_t x, int bits) { return bits >= 0 ? x << bits : x >> -bits; }

// (x & mask) | other in one instruction, which the compiler would not find for two constants.
BOLIDE_DEVICE std::uint32_t masked_or(std::uint32_t x, std::uint32_t mask, std::uint32_t other) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(mask), "r"(other));
  return x;
}

// Arithmetic on two elements at once.
template <class T>
struct Pairs {
  using Pair = std::conditional_t<kIsBfloat16<T>, __nv_bfloat162, __half2>;
  static constexpr int kMantissaBits = kIsBfloat16<T> ? 7 : 10, kBias = kIsBfloat16<T> ? 127 : 15;

  BOLIDE_DEVICE static constexpr std::uint32_t power_of_two(int exponent) {
    return ((kBias + exponent) << kMantissaBits) * kBothHalves;
  }
  BOLIDE_DEVICE static Pair of(std::uint32_t bits) { return reinterpret_cast<const Pair&>(bits); }
  BOLIDE_DEVICE static std::uint32_t bits(Pair pair) { return reinterpret_cast<const std::uint32_t&>(pair); }
  // The compiler would split a word where it is loaded, and so wait for the load, if it could see into this.
  BOLIDE_DEVICE static Pair twice(std::uint32_t word, int half) {
    if (half == 0) asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low};}" : "+r"(word));
    if (half == 1) asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high};}" : "+r"(word));
    return of(word);
  }
};

// Chunks that the lanes of a quad take in turn.
struct InterleavedChunks {
  BOLIDE_DEVICE static constexpr int chunk(int u, int i) { return 4 * i + u; }
  BOLIDE_DEVICE static constexpr int unit_of(int chunk) { return chunk % 4; }
  BOLIDE_DEVICE static constexpr int index_of(int chunk) { return chunk / 4; }
};

// 32 neighbouring columns, which share a scale. The last two units swap their chunks, which spreads a quad's loads of
// x over the banks of L1.
struct NeighbouringChunks {
  BOLIDE_DEVICE static constexpr int chunk(int u, int i) { return 4 * u + (i ^ u / 2); }
  BOLIDE_DEVICE static constexpr int unit_of(int chunk) { return chunk / 4; }
  BOLIDE_DEVICE static constexpr int index_of(int chunk) { return chunk % 4 ^ chunk / 8; }
  BOLIDE_DEVICE static constexpr int first_tile_in(int) { return 0; }
};

struct NoExceptions {
  template <class Pairs, class Side, class Column>
  BOLIDE_DEVICE static void correct(Pairs&, const Side&, int, Column, const std::uint8_t*) {}
};

template <Encoding kKind>
struct Unencoded : InterleavedChunks, NoExceptions {
  static constexpr Encoding kEncoding = kKind;
  static constexpr int kBlocks = 8;
  struct Side {};

  template <class Entry>
  BOLIDE_DEVICE static void load_side(Side&, const WeightLayout&, Entry) {}
  BOLIDE_DEVICE static constexpr int block(int half, int i) { return i / 2 * 4 + half * 2 + i % 2; }
  BOLIDE_DEVICE static std::uint32_t decode(const std::uint32_t (&words)[kBlocks], Side, int half, int i) {
    return words[block(half, i)];
  }
};

// value = code * scale + offset. The code is made exact first, so that the result is rounded once.
template <class T, Encoding kKind>
struct Scaled : NeighbouringChunks, NoExceptions {
  using P = Pairs<T>;
  static constexpr Encoding kEncoding = kKind;
  static constexpr int kBlocks = blocks_in_slab(kKind), kBits = 2 * kBlocks;
  static constexpr bool kIsFloat = kKind == Encoding::fp4_fine || kKind == Encoding::fp8;
  static constexpr int kScales = kKind == Encoding::int4 || kKind == Encoding::int8 || kKind == Encoding::fp8 ? 1 : 2;
  // Codes come out this many times too small. Scales make up for it, which also keeps them clear of the subnormals.
  static constexpr int kSmallerByBits = !kIsFloat ? P::kMantissaBits - 1 : kBits == 8 && !kIsBfloat16<T> ? 8 : 0;
  static constexpr float kScaleFactor = 1 << kSmallerByBits;

  struct Side {
    std::uint32_t scales[kScales], offsets[kScales];
  };

  // `side` starts as zeros. `entry` reads one or two words at a distance from the unit's entry.
  template <class Entry>
  BOLIDE_DEVICE static void load_side(Side& side, const WeightLayout& layout, Entry entry) {
#pragma unroll
    for (int i = 0; i < kScales; ++i) {
      entry.read(i * layout.to_second, side.scales[i], side.offsets[i], !kIsFloat && layout.side_bytes == 8);
    }
  }

  BOLIDE_DEVICE static std::uint32_t decode(const std::uint32_t (&words)[kBlocks], const Side& side, int half, int i) {
    const int which = kScales > 1 ? i / 2 : 0;
    const auto code = kIsFloat ? float_code(words, half, i) : integer_code(words, half, i),
               scale = P::twice(side.scales[which], half);
    return P::bits(kIsFloat ? __hmul2(code, scale) : __hfma2(code, scale, P::twice(side.offsets[which], half)));
  }

  BOLIDE_DEVICE static void encode(std::uint32_t (&words)[kBlocks], int half, int i, int odd, std::uint8_t code) {
    const std::uint32_t bits = (code + (kIsFloat ? 0 : 1 << (kBits - 1))) & ((1 << kBits) - 1);
    words[word_of(half, i)] |= bits % (1 << kLowBits) << (shift_of(i) + 16 * odd);
    if constexpr (kBits == 6) words[2] |= bits >> 4 << (2 * (4 * half + i) + 16 * odd);
  }

 private:
  // A 6-bit code is a 4-bit one with two more bits in the third block.
  static constexpr int kLowBits = kBits == 8 ? 8 : 4;

  BOLIDE_DEVICE static constexpr int word_of(int half, int i) { return kBits == 8 ? 2 * half + i / 2 : half; }
  BOLIDE_DEVICE static constexpr int shift_of(int i) { return kBits == 8 ? i % 2 * 8 : 4 * i; }

  // An integer below 256, read as T, is that many of T's smallest steps. So a field anywhere in the low byte needs only
  // a mask, and one exact multiply-add scales it and takes its bias off.
  BOLIDE_DEVICE static typename P::Pair integer_code(const std::uint32_t (&words)[kBlocks], int half, int i) {
    const int place = kBits == 4 ? shift_of(i) % 8 : 0;
    std::uint32_t field =
        words[word_of(half, i)] >> (shift_of(i) - place) & (((1 << kLowBits) - 1) << place) * kBothHalves;
    if constexpr (kBits == 6)
      field = masked_or(shift_left(words[2], 4 - 2 * (4 * half + i)), 0x30 * kBothHalves, field);
    return __hfma2(P::of(field), P::of(P::power_of_two(P::kBias - place)),
                   P::of(P::power_of_two(kBits - 1 - kSmallerByBits) | 0x8000 * kBothHalves));
  }

  // The code's exponent and mantissa go to the low end of T's exponent and the high end of its mantissa.
  BOLIDE_DEVICE static typename P::Pair float_code(const std::uint32_t (&words)[kBlocks], int half, int i) {
    constexpr int kCodeMantissaBits = kBits == 8 ? 3 : 1, kCodeBias = kBits == 8 ? 7 : 1,
                  kLowest = P::kMantissaBits - kCodeMantissaBits;
    const std::uint32_t word = words[word_of(half, i)];
    const std::uint32_t sign = shift_left(word, 16 - kBits - shift_of(i)) & 0x8000 * kBothHalves;
    const auto small = P::of(
        masked_or(shift_left(word, kLowest - shift_of(i)), (((1 << (kBits - 1)) - 1) << kLowest) * kBothHalves, sign));
    return kScaleFactor > 1 ? small : __hmul2(small, P::of(P::power_of_two(P::kBias - kCodeBias)));
  }
};

// Lossless bfloat16 (see core/twelve_bits.h). A weight is kept as it is, but with its exponent less a base, which frees
// four bits. Three of a row's pairs have a word each, and the fourth lies in their free bits.
//
// Each row of a slab has a header: the base in the low byte, kOverflows, then an exception of 11 bits for each tile.
// That is a column and how far below the base its exponent lies, with kToZero for an exponent of zero. If those do not
// do, the base is 0 and an index into the OverflowRows takes their place.
struct TwelveBits : InterleavedChunks {
  static constexpr Encoding kEncoding = Encoding::twelve_bits;
  static constexpr int kBlocks = blocks_in_slab(kEncoding);
  static constexpr std::uint32_t kToZero = 31, kOverflows = 0x100;

  struct Side {
    std::uint32_t headers[2];
  };

  BOLIDE_DEVICE static constexpr int first_tile_in(int block) { return block % 3 / 2; }

  BOLIDE_DEVICE static constexpr int exception_shift(int tile) { return 9 + 11 * tile; }
  BOLIDE_DEVICE static constexpr std::uint32_t exception_mask(int tile) { return 0x7ffU << exception_shift(tile); }
  BOLIDE_DEVICE static constexpr std::uint32_t exception(int column, int below) {
    return (column % kTile | below << 6) << exception_shift(column / kTile);
  }
  BOLIDE_DEVICE static constexpr std::uint32_t overflow_header(std::uint32_t index) { return index << 9 | kOverflows; }

  template <class Entry>
  BOLIDE_DEVICE static void load_side(Side& side, const WeightLayout&, Entry entry) {
    entry.read(0, side.headers[0], side.headers[1], /*both=*/true);
  }

  BOLIDE_DEVICE static std::uint32_t decode(const std::uint32_t (&words)[kBlocks], const Side& side, int half, int i) {
    const std::uint32_t* row = words + 3 * half;
    const std::uint32_t word =
        i < 3 ? row[i] : select(0x7f8, select(0x780, row[0] >> 4, row[1] >> 8), __funnelshift_r(row[2], row[2], 12));
    return (word & 0x87ff * kBothHalves) + (side.headers[half] & 0xff) * (0x80 * kBothHalves);
  }

  // pairs[j / 2][j % 2 * 2 + half] begins at the slab's column(j), as in an operand of the tensor cores.
  template <int kCount, class Column>
  BOLIDE_DEVICE static void correct(std::uint32_t (&pairs)[kCount][4], const Side& side, int tile, Column column,
                                    const std::uint8_t* overflow) {
    const std::uint32_t either = side.headers[0] | side.headers[1];
    if ((either & (kOverflows | exception_mask(tile))) == 0) [[likely]]
      return;
    const auto for_each_pair = [&](int half, auto visit) {
#pragma unroll
      for (int j = 0; j < 2 * kCount; ++j) visit(pairs[j / 2][j % 2 * 2 + half], column(j));
    };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::uint32_t header = side.headers[half], exception = header >> exception_shift(tile);
      const std::uint32_t below = exception >> 6 & 0x1f, amount = (below == kToZero ? header & 0xff : below)
                                                                  << (7 + exception % 2 * 16);
      const int distance = header & kOverflows ? -1 : tile * kTile + static_cast<int>(exception & 0x3e) - column(0);
      for_each_pair(half, [&](std::uint32_t& pair, int first) {
        asm("{.reg .pred p; setp.eq.s32 p, %1, %2; @p sub.u32 %0, %0, %3;}"
            : "+r"(pair)
            : "r"(distance), "r"(first - column(0)), "r"(amount));
      });
    }
    if ((either & kOverflows) == 0) [[likely]]
      return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if ((side.headers[half] & kOverflows) == 0) continue;
      const std::uint8_t* exponents = overflow + (side.headers[half] >> 9) * kSlabColumns;
      for_each_pair(half, [&](std::uint32_t& pair, int first) {
        const std::uint32_t two = *reinterpret_cast<const std::uint16_t*>(exponents + first);
        pair = masked_or(pair, 0x807f * kBothHalves, __byte_perm(two, 0, 0x4140) << 7);
      });
    }
  }

  BOLIDE_DEVICE static void encode(std::uint32_t (&words)[kBlocks], int half, int i, int odd, std::uint16_t bits,
                                   int base) {
    const std::uint32_t word = ((bits & 0x807fU) | max((bits >> 7 & 0xff) - base, 0) << 7) << 16 * odd;
    std::uint32_t* row = words + 3 * half;
    if (i < 3) {
      row[i] |= word;
    } else {
      const std::uint32_t ends = word & 0x8007 * kBothHalves;
      row[0] |= (word & 0x780 * kBothHalves) << 4;
      row[1] |= (word & 0x78 * kBothHalves) << 8;
      row[2] |= __funnelshift_l(ends, ends, 12);
    }
  }

 private:
  // In both halves, the bits of `a` where the mask is set and else those of `b`.
  BOLIDE_DEVICE static std::uint32_t select(std::uint32_t mask, std::uint32_t a, std::uint32_t b) {
    asm("lop3.b32 %0, %0, %1, %2, 0xe2;" : "+r"(a) : "r"(mask * kBothHalves), "r"(b));
    return a;
  }
};

// A unit's entry, for load_side(), in memory that needs no special care.
struct PlainEntry {
  BOLIDE_DEVICE void read(int distance, std::uint32_t& first, std::uint32_t& second, bool both) const {
    const auto* words = reinterpret_cast<const std::uint32_t*>(bytes + distance);
    first = words[0];
    if (both) second = words[1];
  }

  const char* bytes;
};

// Calls `use` with the encoding's decoder for the 16-bit type T.
#pragma nv_exec_check_disable
template <class T, class Use>
__host__ BOLIDE_DEVICE void with_decoder(Encoding encoding, Use use) {
  switch (encoding) {
    case Encoding::none: return use(Unencoded<Encoding::none>{});
    case Encoding::int8_product: return use(Unencoded<Encoding::int8_product>{});
    case Encoding::fp8_product: return use(Unencoded<Encoding::fp8_product>{});
    case Encoding::twelve_bits:
      if constexpr (kIsBfloat16<T>) return use(TwelveBits{});
      break;
    case Encoding::int4: return use(Scaled<T, Encoding::int4>{});
    case Encoding::int4_fine: return use(Scaled<T, Encoding::int4_fine>{});
    case Encoding::int6_fine: return use(Scaled<T, Encoding::int6_fine>{});
    case Encoding::int8: return use(Scaled<T, Encoding::int8>{});
    case Encoding::fp4_fine: return use(Scaled<T, Encoding::fp4_fine>{});
    case Encoding::fp8: return use(Scaled<T, Encoding::fp8>{});
  }
  __builtin_unreachable();
}

// What a product with this encoding accumulates in.
template <class Decoder>
using SumOf = std::conditional_t<Decoder::kEncoding == Encoding::int8_product, std::int32_t, float>;

// The type of the operands that the tensor cores see.
template <class T, class Decoder>
using OperandOf = std::conditional_t<Decoder::kEncoding == Encoding::int8_product, std::int8_t,
                                     std::conditional_t<Decoder::kEncoding == Encoding::fp8_product, Float8, T>>;

}  // namespace bolide::cuda
