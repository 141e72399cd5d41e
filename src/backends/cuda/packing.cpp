#include "backends/cuda/packing.h"

#include <utility>

#include "core/quantized.h"

namespace bolide::cuda {
namespace {

constexpr int kUnitColumns = kSlabColumns / 4;
constexpr int kFirstPacking = Constant::kRowMajor + 1;

}  // namespace

Encoding encoding_for(const Weight& weight, bool twelve_bits) {
  if (size_of(weight.dtype()) != 2 || weight.columns() % 8 != 0) return Encoding::none;
  if (!weight.format()) return twelve_bits && weight.dtype() == DType::bf16 ? Encoding::twelve_bits : Encoding::none;
  const auto [code, group, has_offsets] = *weight.format();
  const bool fine = group % kUnitColumns != 0;
  if (group % (kUnitColumns / 2) != 0 || (has_offsets && !is_integer(code)) || (fine && bits_of(code) == 8))
    return Encoding::none;
  if (!is_integer(code)) return code == Code::fp4 ? Encoding::fp4_fine : Encoding::fp8;
  if (bits_of(code) <= 4) return fine ? Encoding::int4_fine : Encoding::int4;
  return code == Code::int8 ? Encoding::int8 : Encoding::int6_fine;
}

std::optional<Encoding> encoding_for_codes(const Weight& weight, Code x_code) {
  if (size_of(weight.dtype()) != 2 || weight.columns() % 16 != 0 || weight.format() != Format{x_code})
    return std::nullopt;
  return x_code == Code::int8 ? Encoding::int8_product : Encoding::fp8_product;
}

WeightLayout layout_of(const Weight& weight, Encoding encoding) {
  WeightLayout layout{
      .encoding = encoding,
      .slabs = static_cast<int>(divide_up(weight.columns(), kSlabColumns * (multiplies_codes(encoding) ? 2 : 1))),
      .slab_bytes = blocks_in_slab(encoding) * kBlockBytes * size_of(weight.dtype()) / 2};
  if (!is_decoded(encoding)) return layout;
  // A twelve-bit slab has an entry of two headers for each quad.
  const Format format = weight.format().value_or(Format{.has_offsets = true});
  layout.side_shift = format.group % kSlabColumns == 0 ? 2 : 0;
  layout.side_bytes = format.has_offsets ? 8 : 4;
  const int entries_bytes = (32 >> layout.side_shift) * layout.side_bytes;
  layout.to_second = format.group % kUnitColumns == 0 ? 0 : entries_bytes;
  layout.slab_bytes += entries_bytes + layout.to_second;
  return layout;
}

Constant in_strips(WeightPtr weight, Encoding encoding) {
  if (encoding == Encoding::none) weight = dequantized(std::move(weight));
  const std::int64_t strip_bytes =
      layout_of(*weight, encoding).strip_bytes() + (multiplies_codes(encoding) ? 4 * kStripRows : 0);
  const std::int64_t bytes = divide_up(weight->rows(), kStripRows) * strip_bytes;
  return {std::move(weight), kFirstPacking + static_cast<int>(encoding), bytes};
}

std::optional<WeightLayout> layout_of(const Constant& constant) {
  if (constant.packing == Constant::kRowMajor) return std::nullopt;
  return layout_of(*constant.weight, static_cast<Encoding>(constant.packing - kFirstPacking));
}

}  // namespace bolide::cuda
