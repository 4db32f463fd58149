"""A gather stage in plain torch operations, for any device."""

import torch
from torch import Tensor

from imfeed.engine.render.device.device_plan import Gather


def gather(stage: Gather, images: Tensor, table: Tensor, parameters: Tensor, first: int, target: Tensor) -> None:
    """Fill the target with the table's samples from `first` on. Images and target are N×H×W×C, with any strides."""
    inside = None
    if stage.moves_nothing:
        values = images[first : first + len(target)]
    else:
        numbers = table[:, first : first + len(target), None].long()
        rows, rows_inside = _source_positions(numbers[1:6], stage.height, stage.border)
        columns, columns_inside = _source_positions(numbers[6:], stage.width, stage.border)
        values = images[numbers[0, :, :, None], rows[:, :, None], columns[:, None, :]]
        if rows_inside is not None and columns_inside is not None:
            inside = rows_inside[:, :, None, None] & columns_inside[:, None, :, None]
    scale, bias, fill = parameters
    if target.is_floating_point():
        values = values.to(parameters.dtype)
    if inside is not None and not stage.fill_is_final:
        values = torch.where(inside, values, fill.to(values.dtype))
    if target.is_floating_point():
        values = (values * scale).add_(bias)  # rounded twice, as on the host
    if inside is not None and stage.fill_is_final:
        values = torch.where(inside, values, fill)
    target.copy_(values)


def _source_positions(axis: Tensor, size: int, border: str) -> tuple[Tensor, Tensor | None]:
    """The source pixel of each output and, for a constant border, whether the output shows it."""
    start, step, length, shift, direction = axis
    at = shift + direction * torch.arange(size, device=axis.device)
    if border == "constant":
        inside = (at >= 0) & (at < length)
        return (start + step * at) * inside, inside
    if border == "edge":
        at = torch.minimum(at.clamp(min=0), length - 1)
    elif border == "wrap":
        at = at % length
    elif border == "reflect":
        period = (2 * length - 2).clamp(min=1)
        at = torch.minimum(at % period, period - at % period)
    elif border == "symmetric":
        period = 2 * length
        at = torch.minimum(at % period, period - 1 - at % period)
    return start + step * at, None
