// The decoders work on 16 codes at a time. Where a type stores scale * unsigned + minimum, the code loses half of its
// range and the offset gains as much.
#include "weights/gguf/blocks.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

namespace bolide::gguf {
namespace {

using Bytes [[gnu::vector_size(16)]] = std::uint8_t;
using Words [[gnu::vector_size(16)]] = std::uint64_t;

// Without F16C a conversion is a library call, and scales are often subnormal, which slows the usual bit tricks.
const float* half_values() {
  static const std::vector<float> kValues = [] {
    std::vector<std::uint16_t> halves(1 << 16);
    std::iota(halves.begin(), halves.end(), 0);
    std::vector<float> values(halves.size());
    convert(halves.data(), DType::f16, values.data(), DType::f32, std::ssize(values));
    return values;
  }();
  return kValues.data();
}

// One block, and the places of its codes, scales and offsets in the decoded row.
struct Block {
  template <class Value>
  Value load(int at) const {
    Value value;
    std::memcpy(&value, stored + at, sizeof value);
    return value;
  }
  int byte(int at) const { return load<std::uint8_t>(at); }
  float half(int at) const { return halves[load<std::uint16_t>(at)]; }
  Bytes bytes(int at) const { return load<Bytes>(at); }
  // 16 wherever one of 16 bits is set.
  Bytes fifth_bits(int at) const {
    constexpr std::uint64_t kEveryByte = 0x0101010101010101, kOwnBit = 0x8040201008040201;
    const Words spread = Words{byte(at) * kEveryByte, byte(at + 1) * kEveryByte} & kOwnBit;
    return std::bit_cast<Bytes>(std::bit_cast<Bytes>(spread) != 0) & 16;
  }

  // The codes of columns 16 * run and up.
  void put(int run, Bytes values) const { std::memcpy(codes + 16 * run, &values, 16); }
  void put_scale(int group, float scale) const { std::memcpy(scales + 4 * group, &scale, 4); }
  void put_scale(int group, float scale, float minimum, float half_range) const {
    const float offset = minimum + half_range * scale;
    put_scale(group, scale);
    std::memcpy(offsets + 4 * group, &offset, 4);
  }

  const float* halves;
  const std::byte* stored;
  std::byte* codes;
  std::byte* scales;
  std::byte* offsets;
};

void put_four_bits(const Block& block, int at) {
  const Bytes pairs = block.bytes(at);
  block.put(0, (pairs & 15) - 8);
  block.put(1, (pairs >> 4) - 8);
}

void put_five_bits(const Block& block, int at) {
  const Bytes pairs = block.bytes(at + 4);
  block.put(0, ((pairs & 15) | block.fifth_bits(at)) - 16);
  block.put(1, (pairs >> 4 | block.fifth_bits(at + 2)) - 16);
}

// The IQ4 types index a table of unevenly spaced levels.
void put_levels(const Block& block, int group, int at) {
  static constexpr std::int8_t kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  for (int i = 0; i < 16; ++i) {
    const int pair = block.byte(at + i);
    block.codes[32 * group + i] = static_cast<std::byte>(kLevels[pair & 15]);
    block.codes[32 * group + 16 + i] = static_cast<std::byte>(kLevels[pair >> 4]);
  }
}

// The K types spread the fields of a byte over columns that lie `kStride` apart.
template <int kBits, int kStride>
Bytes fields(const Block& block, int at, int run) {
  constexpr int kRuns = kStride / 16, kFields = 8 / kBits;
  const Bytes packed = block.bytes(at + run / (kRuns * kFields) * kStride + run % kRuns * 16);
  return packed >> (run / kRuns % kFields * kBits) & std::uint8_t{(1 << kBits) - 1};
}

// Unrolled, so that every shift is a constant.
template <class Visit>
void for_each_run(const Visit& visit) {
#pragma GCC unroll 16
  for (int run = 0; run < 16; ++run) visit(run);
}

// Twelve bytes hold eight scales and eight minimums of six bits.
void put_six_bit_scales(const Block& block, float half_range) {
  const float scale = block.half(0), minimum = -block.half(2);
  for (int i = 0; i < 4; ++i) {
    const int first = block.byte(4 + i), second = block.byte(8 + i), rest = block.byte(12 + i);
    block.put_scale(i, scale * (first & 63), minimum * (second & 63), half_range);
    block.put_scale(4 + i, scale * ((rest & 15) | first >> 6 << 4), minimum * (rest >> 4 | second >> 6 << 4),
                    half_range);
  }
}

void q4_0(const Block& block) {
  block.put_scale(0, block.half(0));
  put_four_bits(block, 2);
}

void q4_1(const Block& block) {
  block.put_scale(0, block.half(0), block.half(2), 8);
  put_four_bits(block, 4);
}

void q5_0(const Block& block) {
  block.put_scale(0, block.half(0));
  put_five_bits(block, 2);
}

void q5_1(const Block& block) {
  block.put_scale(0, block.half(0), block.half(2), 16);
  put_five_bits(block, 4);
}

void q8_0(const Block& block) {
  block.put_scale(0, block.half(0));
  block.put(0, block.bytes(2));
  block.put(1, block.bytes(18));
}

void q2_k(const Block& block) {
  const float scale = block.half(80), minimum = -block.half(82);
  for_each_run([&](int run) {
    block.put_scale(run, scale * (block.byte(run) & 15), minimum * (block.byte(run) >> 4), 2);
    block.put(run, fields<2, 32>(block, 16, run) - 2);
  });
}

void q3_k(const Block& block) {
  const float scale = block.half(108);
  for_each_run([&](int run) {
    const int low = block.byte(96 + run % 8) >> (run / 8 * 4) & 15;
    const int high = block.byte(104 + run % 4) >> (run / 4 * 2) & 3;
    block.put_scale(run, scale * ((low | high << 4) - 32));
    block.put(run, (fields<2, 32>(block, 32, run) | fields<1, 32>(block, 0, run) << 2) - 4);
  });
}

void q4_k(const Block& block) {
  put_six_bit_scales(block, 8);
  for_each_run([&](int run) { block.put(run, fields<4, 32>(block, 16, run) - 8); });
}

void q5_k(const Block& block) {
  put_six_bit_scales(block, 16);
  for_each_run(
      [&](int run) { block.put(run, (fields<4, 32>(block, 48, run) | fields<1, 32>(block, 16, run) << 4) - 16); });
}

void q6_k(const Block& block) {
  const float scale = block.half(208);
  for_each_run([&](int run) {
    block.put_scale(run, scale * block.load<std::int8_t>(192 + run));
    block.put(run, (fields<4, 64>(block, 0, run) | fields<2, 32>(block, 128, run) << 4) - 32);
  });
}

void iq4_nl(const Block& block) {
  block.put_scale(0, block.half(0));
  put_levels(block, 0, 2);
}

void iq4_xs(const Block& block) {
  for (int group = 0; group < 8; ++group) {
    const int low = block.byte(4 + group / 2) >> (group % 2 * 4) & 15;
    const int high = block.load<std::uint16_t>(2) >> (2 * group) & 3;
    block.put_scale(group, block.half(0) * ((low | high << 4) - 32));
    put_levels(block, group, 8 + 16 * group);
  }
}

template <void (*kDecode)(const Block&), int kColumns, int kBytes, Format kFormat>
[[gnu::flatten]] void decode_row(const std::byte* blocks, std::int64_t columns, std::byte* row) {
  const float* const halves = half_values();
  std::byte *const scales = row + kFormat.scales_at(columns), *const offsets = row + kFormat.offsets_at(columns);
  for (std::int64_t i = 0; i < columns / kColumns; ++i) {
    const std::int64_t at = i * (4 * kColumns / kFormat.group);
    kDecode(
        {halves, blocks + i * kBytes, row + i * kColumns, scales + at, kFormat.has_offsets ? offsets + at : nullptr});
  }
}

template <void (*kDecode)(const Block&), int kColumns, int kBytes, Format kFormat>
constexpr TensorType quantized_type(std::uint32_t id, std::string_view name) {
  return {id, name, DType::bf16, kColumns, kBytes, kFormat, decode_row<kDecode, kColumns, kBytes, kFormat>};
}

constexpr TensorType kTypes[] = {
    {0, "F32", DType::f32, 1, 4},
    {1, "F16", DType::f16, 1, 2},
    {30, "BF16", DType::bf16, 1, 2},
    quantized_type<q4_0, 32, 18, Format{Code::int4, 32}>(2, "Q4_0"),
    quantized_type<q4_1, 32, 20, Format{Code::int4, 32, true}>(3, "Q4_1"),
    quantized_type<q5_0, 32, 22, Format{Code::int5, 32}>(6, "Q5_0"),
    quantized_type<q5_1, 32, 24, Format{Code::int5, 32, true}>(7, "Q5_1"),
    quantized_type<q8_0, 32, 34, Format{Code::int8, 32}>(8, "Q8_0"),
    quantized_type<q2_k, 256, 84, Format{Code::int2, 16, true}>(10, "Q2_K"),
    quantized_type<q3_k, 256, 110, Format{Code::int3, 16}>(11, "Q3_K"),
    quantized_type<q4_k, 256, 144, Format{Code::int4, 32, true}>(12, "Q4_K"),
    quantized_type<q5_k, 256, 176, Format{Code::int5, 32, true}>(13, "Q5_K"),
    quantized_type<q6_k, 256, 210, Format{Code::int6, 16}>(14, "Q6_K"),
    quantized_type<iq4_nl, 32, 18, Format{Code::int8, 32}>(20, "IQ4_NL"),
    quantized_type<iq4_xs, 256, 136, Format{Code::int8, 32}>(23, "IQ4_XS"),
};

constexpr std::pair<std::uint32_t, std::string_view> kOtherTypes[] = {
    {9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"},  {17, "IQ2_XS"},   {18, "IQ3_XXS"},  {19, "IQ1_S"},
    {21, "IQ3_S"}, {22, "IQ2_S"}, {24, "I8"},       {25, "I16"},      {26, "I32"},      {27, "I64"},
    {28, "F64"},   {29, "IQ1_M"}, {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {34, "TQ1_0"},
    {35, "TQ2_0"}, {39, "MXFP4"}, {40, "NVFP4"},    {41, "Q1_0"},
};

}  // namespace

const TensorType* find_type(std::uint32_t id) {
  for (const TensorType& type : kTypes) {
    if (type.id == id) return &type;
  }
  return nullptr;
}

std::string explain_unsupported_type(std::uint32_t id) {
  std::string name = fmt::format("number {}", id), supported;
  for (const auto& [other, other_name] : kOtherTypes) {
    if (other == id) name = other_name;
  }
  for (const TensorType& type : kTypes) supported.append(supported.empty() ? "" : ", ").append(type.name);
  return fmt::format("{}, which is not supported; these types are: {}", name, supported);
}

}  // namespace bolide::gguf
