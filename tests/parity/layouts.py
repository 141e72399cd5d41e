"""Writers of each tool's layout that need only torch. test_quantizers.py holds them against the tools themselves."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

FP8 = torch.float8_e4m3fn
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@dataclass(frozen=True)
class Numbers:
    kind: str  # int, fp8, nvfp4 or mxfp4.
    bits: int = 8
    group: int = 0  # Columns that share a scale; 0 is all.
    block_rows: int = 1  # Likewise for rows.
    symmetric: bool = True
    act_order: bool = False


@dataclass
class Coded:
    """values = (what the code stands for - zero point) * scale * global scale"""

    numbers: Numbers
    codes: torch.Tensor  # Signed integers, FP8 numbers, or indexes into E2M1.
    scales: torch.Tensor  # [blocks of rows, groups]
    zeros: torch.Tensor
    global_scale: float
    group_of: torch.Tensor  # For each column.
    values: torch.Tensor


def quantize(weight, numbers):
    """Scales and zero points are disturbed, so that no two groups could be mistaken for each other."""
    rows, columns = weight.shape
    group_of = torch.arange(columns) // (numbers.group or columns)
    block_of = torch.arange(rows) // (numbers.block_rows or rows)
    if numbers.act_order:
        group_of = group_of[torch.randperm(columns, generator=torch.Generator().manual_seed(columns))]
    shape = (int(block_of.max()) + 1, int(group_of.max()) + 1)
    half = 1 << numbers.bits - 1
    reach = {"int": half, "fp8": 448}.get(numbers.kind, 6)
    scales = (weight.std() / reach * torch.empty(shape).uniform_(1.5, 4)).half().float()
    zeros = torch.zeros(shape, dtype=torch.long)
    if not numbers.symmetric:
        zeros.random_(-half // 2, half // 2 + 1)
    global_scale = float(scales.max() / 400) if numbers.kind == "nvfp4" else 1.0
    if numbers.kind == "nvfp4":
        scales = (scales / global_scale).to(FP8).float()
    if numbers.kind == "mxfp4":
        scales = scales.log2().round().exp2()

    scale, zero = scales[block_of][:, group_of] * global_scale, zeros[block_of][:, group_of]
    if numbers.kind == "int":
        codes = ((weight / scale).round().long() + zero).clamp(-half, half - 1)
    elif numbers.kind == "fp8":
        codes = (weight / scale).clamp(-448, 448).to(FP8)
    else:
        codes = ((weight / scale)[..., None] - E2M1).abs().argmin(-1)
    steps = E2M1[codes] if numbers.kind.endswith("fp4") else codes.float() - zero
    return Coded(numbers, codes, scales, zeros, global_scale, group_of, steps * scale)


def pack(numbers, bits, dtype=torch.int32):
    """Along each row, with the lowest bits first and no gaps."""
    stream = (numbers[..., None] >> torch.arange(bits) & 1).flatten(1)
    stream = F.pad(stream, (0, -stream.shape[1] % (8 * dtype.itemsize)))
    packed = (stream.unflatten(1, (-1, 8)) << torch.arange(8)).sum(-1).to(torch.uint8)
    return packed.flatten().view(dtype).view(len(numbers), -1)


def pack_biased(numbers, bits):
    return pack(numbers + (1 << bits - 1), bits)


def byte_codes(coded):
    return coded.codes.to(torch.int8) if coded.numbers.kind == "int" else coded.codes


def compressed_tensors(coded, packed=False):
    numbers, tensors = coded.numbers, {}
    if numbers.kind.endswith("fp4"):
        tensors["weight_packed"] = pack(coded.codes, 4, torch.uint8)
        if numbers.kind == "mxfp4":
            return tensors | {"weight_scale": (coded.scales.log2() + 127).to(torch.uint8)}
        return tensors | {
            "weight_scale": coded.scales.to(FP8),
            "weight_global_scale": torch.tensor([1 / coded.global_scale]),
        }
    tensors["weight_scale"] = coded.scales.flatten() if numbers.block_rows == 0 else coded.scales
    if packed:
        tensors["weight_packed"] = pack_biased(coded.codes, numbers.bits)
        tensors["weight_shape"] = torch.tensor(coded.codes.shape)
    else:
        tensors["weight"] = byte_codes(coded)
    if not numbers.symmetric:
        zeros = pack_biased(coded.zeros.T, numbers.bits).T if packed else coded.zeros.to(torch.int8)
        tensors["weight_zero_point"] = zeros
    if numbers.act_order:
        tensors["weight_g_idx"] = coded.group_of.int()
    return tensors


def model_optimizer(coded):
    if coded.numbers.kind == "nvfp4":
        return {
            "weight": pack(coded.codes, 4, torch.uint8),
            "weight_scale": coded.scales.to(FP8),
            "weight_scale_2": torch.tensor(coded.global_scale),
        }
    codes = pack(coded.codes.T, 4, torch.uint8).T if coded.numbers.bits == 4 else byte_codes(coded)
    return {"weight": codes, "weight_scale": coded.scales.squeeze()}


def gptq(coded, version=1):
    bits = coded.numbers.bits
    return {
        "qweight": pack_biased(coded.codes, bits).T,
        "qzeros": pack_biased(coded.zeros.T - int(version == 1), bits),
        "scales": coded.scales.T.half(),
        "g_idx": coded.group_of.int(),
    }


def awq(coded):
    def interleaved(numbers):
        return pack_biased(numbers.T.unflatten(1, (-1, 8))[..., [0, 2, 4, 6, 1, 3, 5, 7]].flatten(1), 4)

    return {"qweight": interleaved(coded.codes), "qzeros": interleaved(coded.zeros), "scales": coded.scales.T.half()}


def fp8(coded):
    if coded.numbers.group:
        return {"weight": coded.codes, "weight_scale_inv": coded.scales}
    return {"weight": coded.codes, "weight_scale": coded.scales.squeeze()}
