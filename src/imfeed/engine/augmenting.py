"""`imfeed.augment`: transforms for a batch that the user already holds."""

import itertools
import sys
from typing import Any, TypeVar, cast

import numpy as np

from imfeed.core.arguments import one_of, whole_number
from imfeed.core.errors import warn
from imfeed.core.ndarrays import CHANNEL_COUNTS, Array, is_accelerator, is_tensor
from imfeed.data.conversion import as_nhwc, batch_layout
from imfeed.data.pixels import Pixels
from imfeed.engine.chains import Chain, taken_apart
from imfeed.engine.plan.builder import NeedsPixels
from imfeed.engine.plan.stages import Plan, largest_magnitude, normalises
from imfeed.engine.plan.units import EIGHT_BIT, HELD_FLOATS
from imfeed.engine.planning import ImageForm, planned
from imfeed.engine.render.device.device_plan import is_gather
from imfeed.engine.render.output import FLOAT16_OVERFLOW, STORAGE, Output, check_fits_float16
from imfeed.engine.transform import Transforms
from imfeed.runtime.draws import Keys, sample_keys
from imfeed.runtime.ranks import detect_ranks

_Batch = TypeVar("_Batch")
_ONE_IMAGE = ("HWC", "CHW", "HW")
_DESCRIBE = "image {} of the batch".format
_PLAINLY_ABOVE_ONE = 8  # added noise may take a pixel on 0..1 well past 1


def augment(
    images: _Batch,
    transforms: Transforms,
    *,
    step: int,
    seed: int = 0,
    rank: int | None = None,
    layout: str | None = None,
) -> _Batch:
    """Transform a batch or one image, with a draw for each, into a new one of the same kind, layout and dtype.

    Floats are not rescaled, and `fill` is in their units. uint8 with `Normalize` counts as 0..1 and gives float32.
    A tensor on a GPU is cropped, padded, flipped, rolled and normalised there. Other transforms go through the host.

    Args:
        images: A NumPy array or a torch tensor, uint8 or floating-point. Floats with a `layout` may have any
            number of channels.
        transforms: Members of `imfeed.transforms`.
        step: The training step. The same step gives the same draws.
        seed: Together with the step and the rank, decides the draws.
        rank: By default this process's rank, so that ranks draw differently.
        layout: `NCHW`, `NHWC` or `NHW`. By default NHWC if the last axis is 1, 3 or 4 long, else NCHW; for a tensor
            that could be either, NCHW. For one image, pass `HWC`, `CHW` or `HW`.

    >>> import imfeed, numpy as np
    >>> image = np.arange(6, dtype=np.uint8).reshape(2, 3)
    >>> imfeed.augment(image, [imfeed.transforms.RandomHorizontalFlip(p=1)], step=0, layout="HW").tolist()
    [[2, 1, 0], [5, 4, 3]]
    """
    if not (is_tensor(images) or isinstance(images, np.ndarray)):
        raise TypeError(f"images must be a NumPy array or a torch tensor, but is a {type(images).__name__}.")
    held: Any = images
    if layout is not None and one_of("layout", layout, ("NHW", "NHWC", "NCHW", *_ONE_IMAGE)) in _ONE_IMAGE:
        if held.ndim != len(layout):
            raise ValueError(f"layout={layout!r} is for one image, but images has the shape {tuple(held.shape)}.")
        result = augment(held[None], transforms, step=step, seed=seed, rank=rank, layout=f"N{layout}")
        return cast(_Batch, tuple(view[0] for view in result) if isinstance(result, tuple) else result[0])
    _check_is_a_batch(tuple(held.shape), layout)
    has_bands = _checked_dtype(held) != "uint8" and held.ndim == 4 and layout in ("NHWC", "NCHW")
    layout = batch_layout(tuple(held.shape), layout, channels_first=is_tensor(held), any_channels=has_bands)
    rank = detect_ranks()[0] if rank is None else whole_number("rank", rank)
    ids = np.arange(len(held), dtype=np.int64)
    keys = sample_keys(whole_number("seed", seed), whole_number("step", step), ids, np.full_like(ids, rank))
    chains, mixing = taken_apart(transforms)
    if mixing:
        raise ValueError(f"{mixing!r} needs labels, which augment does not have. Give it to a Loader.")
    views = _on_its_device(held, layout, chains, keys) if is_tensor(held) and is_accelerator(held.device) else None
    if views is None:
        array = _tensor_values(held) if is_tensor(held) else held
        _check_units(array, chains)
        batch = as_nhwc(array, layout)
        views = tuple(_like(held, array, layout, _render(batch, layout, chain, keys)) for chain in chains)
    return cast(_Batch, views[0] if chains[0].view is None else views)


def _check_is_a_batch(shape: tuple[int, ...], layout: str | None) -> None:
    """Read as a batch of grey images, one colour image would have its channels flipped instead of its columns."""
    if len(shape) == 2:
        raise ValueError(f'images has the shape {shape}. For one grey image, pass layout="HW".')
    if len(shape) == 3 and layout != "NHW" and (shape[2] in CHANNEL_COUNTS):
        raise ValueError(
            f'images has the shape {shape}, which may be one image. For that pass layout="HWC" or "CHW", and for a '
            'batch of grey images layout="NHW".'
        )
    if len(shape) == 3 and layout is None and shape[0] in (3, 4):
        warn(
            f"images has the shape {shape}, and is read as {shape[0]} grey images, each with its own draws. "
            'Say so with layout="NHW", or for one colour image pass layout="CHW".'
        )


def _checked_dtype(held: Any) -> str:
    dtype = str(held.dtype).removeprefix("torch.") if is_tensor(held) else held.dtype.name
    if dtype != "uint8" and "float" not in dtype:
        raise TypeError(f"images must be uint8 or floating-point, but are {dtype}.")
    if is_tensor(held) and held.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError("images requires a gradient, which augment cannot carry. Pass images.detach().")
    return dtype


def _check_units(array: Array, chains: list[Chain]) -> None:
    """Normalize's `scale` is the unit of its mean and std, and is easily taken for that of the pixels.

    Tensors that stay on a device are not checked, since that would wait for the GPU.
    """
    for chain in chains:
        scale = next((cast(Any, each).scale for each in chain.transforms if each._normalises), 1)
        if scale > _PLAINLY_ABOVE_ONE and array.dtype != np.uint8 and (array > _PLAINLY_ABOVE_ONE).any():
            raise ValueError(
                f"Normalize with scale={scale:g} takes floats on 0..1 and multiplies them by {scale:g}, but these "
                f"reach {np.nanmax(array):g}. Divide the images by {scale:g} first."
            )


def _on_its_device(tensor: Any, layout: str, chains: list[Chain], keys: Keys) -> tuple[Any, ...] | None:
    """The views, rendered where the tensor is. None if they need the host."""
    from imfeed.engine.render.device.device_renderer import DeviceRenderer
    from imfeed.engine.render.device.transfer import transfer_to

    batch = tensor[..., None] if layout == "NHW" else tensor.permute(0, 2, 3, 1) if layout == "NCHW" else tensor
    if batch.shape[3] not in CHANNEL_COUNTS:
        return None
    dtype = str(tensor.dtype).removeprefix("torch.")
    form = ImageForm(batch.shape[1], batch.shape[2], batch.shape[3])
    units = EIGHT_BIT if dtype == "uint8" else HELD_FLOATS
    try:
        plans = [planned(chain, form, keys, _DESCRIBE, units=units).plan for chain in chains]
    except NeedsPixels:
        return None
    if not (len(batch) and dtype in (*STORAGE, "float64") and all(map(is_gather, itertools.chain(*plans)))):
        return None
    if dtype == "float16" and any(largest_magnitude(plan, 1) >= FLOAT16_OVERFLOW for plan in plans):
        return None  # the host looks at the values
    planar = layout == "NCHW" and not (batch.is_contiguous() and batch.shape[3] > 1)

    def view(plan: Plan) -> Any:
        output = Output("float32" if dtype == "uint8" and normalises(plan) else dtype, planar)
        renderer = DeviceRenderer(plan, tuple(batch.shape), dtype, output)
        result = renderer.render(batch, transfer_to(batch.device).send(renderer.arrays).claim(), 0, len(batch))
        if layout == "NHW" and result.shape[3] == 1:
            return result[..., 0]
        return result.permute(0, 3, 1, 2) if layout == "NCHW" and not planar else result

    return tuple(map(view, plans))


def _like(held: Any, array: Array, layout: str, result: Array) -> Any:
    """An N×H×W×C result in the form that the user gave."""
    if array.dtype == np.float16:
        check_fits_float16(np.abs(result).max(initial=0, where=np.isfinite(result)))
    if layout == "NHW" and result.shape[3] == 1:
        result = result[..., 0]
    elif layout == "NCHW":
        result = result.transpose(0, 3, 1, 2)
    if is_tensor(held):
        return sys.modules["torch"].from_numpy(result).to(held.device, held.dtype if held.is_floating_point() else None)
    return result if array.dtype == np.uint8 else result.astype(array.dtype, copy=False)


def _render(batch: Array, layout: str, chain: Chain, keys: Keys) -> Array:
    """From N×H×W×C to N×H×W×C, keeping the order in memory."""
    planar = layout == "NCHW" and not (batch.flags.c_contiguous and batch.shape[3] > 1)
    count = len(batch)
    if not count:  # one blank image shows what shape the results would have
        batch, keys = np.zeros((1, *batch.shape[1:]), batch.dtype), np.zeros(1, np.uint64)
    if batch.dtype != np.uint8:
        batch = batch.astype(np.float64 if batch.dtype.itemsize > 4 else np.float32, copy=False)
    ready = planned(
        chain, Pixels.of_batch(batch), keys, _DESCRIBE, units=EIGHT_BIT if batch.dtype == np.uint8 else HELD_FLOATS
    )
    result = ready.as_batch(
        Output("float32" if batch.dtype == np.uint8 and normalises(ready.plan) else batch.dtype.name, planar)
    )
    return (result.transpose(0, 2, 3, 1) if planar else result)[:count]


def _tensor_values(tensor: Any) -> Array:
    import torch

    values: Array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    return values
