"""The RayLoader: batches of rays from all views of a scene."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from imfeed.core.arguments import flag, one_of
from imfeed.core.ndarrays import Array, Integers, address_of
from imfeed.loader.contents.collation import batch_type
from imfeed.loader.epochs import EpochLoader
from imfeed.loader.frameworks.adapter import FrameworkAdapter
from imfeed.loader.loader_arguments import remembering_arguments
from imfeed.loader.order.shuffle import Blocks
from imfeed.loader.windows import Window
from imfeed.nerf.scene import Scene
from imfeed.runtime import native
from imfeed.runtime.ranks import Ranks
from imfeed.runtime.threads import Job

# The kernel's outputs in the order of its arguments, each with one ray's shape and type.
_OUTPUTS: dict[str, tuple[tuple[int, ...], np.dtype[Any]]] = {
    "origins": ((3,), np.dtype(np.float32)),
    "directions": ((3,), np.dtype(np.float32)),
    "colors": ((3,), np.dtype(np.float32)),
    "alpha": ((), np.dtype(np.float32)),
    "view": ((), np.dtype(np.int64)),
}
_USUAL_FIELDS = ("origins", "directions", "colors")
_ALIGNMENT = 64
# About a third of a millisecond of work, beside which handing it to a thread costs little.
_JOB_RAYS = 1 << 15


class RayLoader(EpochLoader):
    """Batches of rays across all views, every pixel once an epoch. Rays are computed for each batch, and never stored.

    Epochs, ranks and resuming work as in `imfeed.Loader`.

    Args:
        scene: The views.
        batch_size: Rays in each batch, on each rank.
        shuffle: Give every epoch its own full shuffle of all pixels. Otherwise they come view by view, row by row.
            `blocks` shuffles runs of 1024 pixels, and then the pixels within each 1024 such runs.
        seed: Decides the order. None draws one, and shows it as `loader.seed`.
        drop_last: Leave out the rays that do not fill the last batch.
        pad_last: Fill the last batch with repeats, for which `mask` is false.
        fields: What a batch holds, out of `origins`, `directions`, `colors`, `alpha`, `view` (the view's index), `id`
            (the pixel's place in the unshuffled order) and `mask`.
        pixel_centers: As in `Scene.rays`.
        normalize: As in `Scene.rays`.
        to: `numpy`, `torch`, `jax` or `tensorflow`.
        device: Where batches arrive: a device of that framework, or a JAX sharding.
        pin_memory: Put torch tensors in page-locked memory, if there is a GPU.
        threads: Threads that work ahead. With 0, batches are made when they are asked for.
        rank: This process's number. By default it is detected.
        world_size: The number of processes. By default it is detected; 1 gives this process all the rays.
    """

    _window_samples = 4 * _JOB_RAYS
    _blocks = Blocks(samples=1024, in_a_window=1024)

    @remembering_arguments
    def __init__(
        self,
        scene: Scene,
        batch_size: int = 4096,
        *,
        shuffle: bool | str = False,
        seed: int | None = 0,
        drop_last: bool = False,
        pad_last: bool = False,
        fields: Sequence[str] = _USUAL_FIELDS,
        pixel_centers: bool = False,
        normalize: bool = False,
        to: str = "numpy",
        device: Any = None,
        pin_memory: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        _check_scene(scene)
        super().__init__(
            len(scene._caster),
            batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            pad_last=pad_last,
            adapter=FrameworkAdapter(to, pin_memory, device),
            threads=threads,
            ranks=Ranks(rank, world_size),
        )
        self._scene, self._fields = scene, _checked_fields(fields, pad_last)
        self._convention = flag("pixel_centers", pixel_centers), flag("normalize", normalize)

    @property
    def scene(self) -> Scene:
        return self._scene

    def __repr__(self) -> str:
        return f"<imfeed.nerf.RayLoader: {len(self._scene._caster):,} rays in batches of {self.batch_size}>"

    def _fingerprint(self) -> str:
        return self._scene._fingerprint

    def _prepare(self) -> None:
        native.kernel("rays")

    def _jobs(self, window: Window) -> Iterator[Job[Iterable[Any]]]:
        call = self._scene._caster.call(*self._convention)
        positions = window.positions.reshape(-1, window.size)
        real = None if window.real is None else window.real.reshape(positions.shape)
        steps = max(_JOB_RAYS // window.size, 1)
        for first in range(0, len(positions), steps):
            ids = positions[first : first + steps]
            arrays, addresses = self._outputs(window, ids)
            if "id" in self._fields:
                arrays["id"] = ids.copy()
            if "mask" in self._fields:
                arrays["mask"] = np.ones(ids.shape, bool) if real is None else real[first : first + steps].copy()
            yield Job([partial(self._cast, call, ids, addresses, arrays)], partial(self._batches_of, arrays))
            del arrays

    def _outputs(self, window: Window, ids: Integers) -> tuple[dict[str, Array], list[int]]:
        """The kernel's outputs, side by side in one buffer, and their addresses: 0 for what is not wanted."""
        offsets, end = {}, 0
        for field, (shape, dtype) in _OUTPUTS.items():
            if field in _USUAL_FIELDS or field in self._fields:
                offsets[field] = end
                end += -(-ids.size * math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
        target = self._adapter.pool(window.pool).take((end,), "uint8")
        arrays: dict[str, Array] = {
            field: np.ndarray((*ids.shape, *_OUTPUTS[field][0]), _OUTPUTS[field][1], target.array, offset)
            for field, offset in offsets.items()
        }
        return arrays, [target.address + offsets[field] if field in offsets else 0 for field in _OUTPUTS]

    def _cast(self, call: native.Kernel, ids: Integers, addresses: list[int], owners: object) -> None:
        """Its arguments keep all that the kernel touches alive, even if the consumer has gone."""
        call(address_of(ids), ids.size, *addresses)

    def _batches_of(self, arrays: dict[str, Array], _: object) -> Iterable[Any]:
        return map(batch_type(self._fields), *(self._adapter.each(arrays[field]) for field in self._fields))


def _check_scene(scene: object) -> None:
    if not isinstance(scene, Scene):
        remedy = "Open one with imfeed.nerf.load."
        if isinstance(scene, Mapping):
            remedy = f"Choose one of its splits, as in scenes[{next(iter(scene), 'train')!r}]."
        raise TypeError(f"A RayLoader takes a Scene, but got a {type(scene).__name__}. {remedy}")


def _checked_fields(fields: Sequence[str], pad_last: bool) -> tuple[str, ...]:
    given = (fields,) if isinstance(fields, str) else fields
    chosen = tuple(one_of("Each of fields", field, (*_OUTPUTS, "id", "mask")) for field in given)
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"fields must name at least one field, and each only once, but is {chosen}.")
    if pad_last and "mask" not in chosen:
        raise ValueError(f"pad_last=True needs a way to tell padding from rays. Pass fields={(*chosen, 'mask')}.")
    return chosen
