"""A gather stage as one Triton kernel: it picks, crops, pads, flips, rolls, normalises and casts."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from imfeed.engine.render.device.device_plan import Gather

_BLOCK = 512


@triton.jit
def _source_position(axis, table_stride, output, BORDER: tl.constexpr):
    """The source pixel of each output, and whether it lies in the window. `axis` points at its five numbers."""
    start = tl.load(axis)
    step = tl.load(axis + table_stride)
    length = tl.load(axis + 2 * table_stride)
    at = tl.load(axis + 3 * table_stride) + tl.load(axis + 4 * table_stride) * output
    inside = (at >= 0) & (at < length)
    # Triton's % keeps the sign of a negative number, so none is left negative.
    if BORDER == "edge":
        at = tl.minimum(tl.maximum(at, 0), length - 1)
    if BORDER == "wrap":
        at = (at % length + length) % length
    if BORDER == "reflect":
        period = tl.maximum(2 * length - 2, 1)
        at = tl.abs(at) % period
        at = tl.minimum(at, period - at)
    if BORDER == "symmetric":
        at = tl.maximum(at, -1 - at) % (2 * length)
        at = tl.minimum(at, 2 * length - 1 - at)
    return (start + step * at).to(tl.int64), inside


@triton.jit
def _as_bfloat16(values):
    """To the nearest, ties to even. Written out, since Triton's interpreter rounds otherwise than a GPU."""
    bits = tl.where(values == values, values.to(tl.int32, bitcast=True), 0x7FC00000)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True)


@triton.jit(do_not_specialize=["table_stride", "first"])
def kernel(
    images,
    table,
    parameters,
    target,
    table_stride,
    first,
    sample_stride,
    row_stride,
    column_stride,
    channel_stride,
    area,
    width,
    CHANNELS: tl.constexpr,
    PLANAR: tl.constexpr,
    BORDER: tl.constexpr,
    FILL_IS_FINAL: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program makes BLOCK pixels of one sample. Offsets are 64-bit, since data sets pass 2 GiB."""
    blocks = (area + BLOCK - 1) // BLOCK
    slot = (tl.program_id(0) // blocks).to(tl.int64)
    pixel = (tl.program_id(0) % blocks) * BLOCK + tl.arange(0, BLOCK)
    wanted = pixel < area
    numbers = table + first + slot
    row, row_inside = _source_position(numbers + table_stride, table_stride, pixel // width, BORDER)
    column, column_inside = _source_position(numbers + 6 * table_stride, table_stride, pixel % width, BORDER)
    shown = wanted
    if BORDER == "constant":
        shown = wanted & row_inside & column_inside
    source = images + tl.load(numbers).to(tl.int64) * sample_stride + row * row_stride + column * column_stride
    place = target + slot * area * CHANNELS + pixel.to(tl.int64) * (1 if PLANAR else CHANNELS)
    for channel in tl.static_range(CHANNELS):
        values = tl.load(source, mask=shown).to(tl.float32)
        fill = tl.load(parameters + 2 * CHANNELS + channel)
        if BORDER == "constant" and not FILL_IS_FINAL:
            values = tl.where(shown, values, fill)
        if target.dtype.element_ty != tl.uint8:
            values = values * tl.load(parameters + channel) + tl.load(parameters + CHANNELS + channel)
        if FILL_IS_FINAL:
            values = tl.where(shown, values, fill)
        if target.dtype.element_ty == tl.bfloat16:
            tl.store(place, _as_bfloat16(values), mask=wanted)
        else:
            tl.store(place, values.to(target.dtype.element_ty), mask=wanted)
        source += channel_stride
        place += area if PLANAR else 1


def gather(stage: Gather, images: Tensor, table: Tensor, parameters: Tensor, first: int, target: Tensor) -> None:
    """As `torch_gather.gather`, for a target that is dense in memory, as NHWC or as NCHW."""
    area = stage.height * stage.width
    # Triton launches on the current device.
    with torch.cuda.device_of(target):  # type: ignore[no-untyped-call]
        kernel[(target.shape[0] * -(-area // _BLOCK),)](
            images,
            table,
            parameters,
            target,
            table.stride(0),
            first,
            *images.stride(),
            area,
            stage.width,
            CHANNELS=stage.channels,
            PLANAR=not target.is_contiguous(),
            BORDER=stage.border,
            FILL_IS_FINAL=stage.fill_is_final,
            BLOCK=_BLOCK,
            enable_fp_fusion=False,  # a fused multiply-add would differ from the host in the last bit
        )
