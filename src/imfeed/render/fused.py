"""The renderer that runs the compiled kernels: one call, without the GIL, for each stage of a plan."""

import functools

import numpy as np

from imfeed import native
from imfeed.arrays import Array, Bytes, address_of
from imfeed.board import KernelCall
from imfeed.kernels import codes
from imfeed.pixels import Pixels
from imfeed.plan import Numbers, Plan, Stage
from imfeed.render.output import STORAGE, Output, Target, stored_as


def load_kernels() -> None:
    """Compile or load now, on the caller's thread, so that Ctrl-C works and no worker ever has to."""
    native.kernel("gather")


class FusedRenderer:
    """A plan and its samples' pixels, packed for the kernels. Any threads may render any of the samples.

    All that can be is worked out here once, since a thread holds the GIL until it is inside the kernel.
    """

    def __init__(self, plan: Plan, pixels: Pixels, output: Output) -> None:
        if pixels.channels != plan[0].channels:
            raise RuntimeError(f"A plan does not fit images of {pixels.channels} channels. This is a fault in imfeed.")
        self._pixels, self._tables = pixels, pixels.kernel_arguments()
        self._passes = []
        source_dtype = "uint8" if pixels.dtype == np.uint8 else "float32"
        for stage in plan[:-1]:
            between = Output("float32" if stage.normalises else source_dtype, output.planar)
            self._passes.append(_Pass(stage, len(pixels), source_dtype, between))
            source_dtype = between.dtype
        self._last = _Pass(plan[-1], len(pixels), source_dtype, output)
        self._sample_bytes = self._last.sample_bytes()

    def as_one_call(self) -> KernelCall | None:
        """The rendering of any of the samples as a single call, if it needs no memory but the target."""
        return None if self._passes else self._last.as_call(self._tables, self)

    def render(self, first: int, count: int, target: Target, at: int = 0) -> None:
        """Render `count` samples from `first` into the target, from its sample `at` on."""
        if first + count > len(self._pixels) or (at + count) * self._sample_bytes > target.array.nbytes:
            raise RuntimeError(f"A plan does not fit a batch of shape {target.array.shape}. This is a fault in imfeed.")
        addresses, layouts, stride = self._tables
        tables = addresses + 8 * first, layouts + stride * first, stride
        results = []  # keeps each stage's memory alive for the next
        for step in self._passes:
            results.append(step.allocate(first, count))
            step.run(tables, first, count, int(results[-1].addresses[0]))
            tables = results[-1].kernel_arguments()
        self._last.run(tables, first, count, target.address + at * self._sample_bytes)


class _Pass:
    def __init__(self, stage: Stage, count: int, source_dtype: str, output: Output) -> None:
        self._stage, self._output = stage, output
        self._columns = _Columns((*stage.y, *stage.x), count)
        planes = stage.channels if output.planar else 1
        self._affine = _affine_patterns(stage.scale, stage.bias, planes)
        self._fill = _fill_patterns(stage.fill, output.dtype if stage.fill_is_final else source_dtype, planes)
        widest = stage.x.size if isinstance(stage.x.size, int) else int(stage.x.size.max())
        self._row_bytes = widest * stage.channels * np.dtype(source_dtype).itemsize
        self._settings = (
            stage.channels,
            planes,
            codes.DTYPES.index(source_dtype),
            codes.DTYPES.index(output.dtype),
            address_of(self._affine),
            codes.BORDERS.index(stage.border),
            address_of(self._fill),
            stage.fill_is_final,
        )
        self._kernel = native.kernel("gather")

    def sample_bytes(self) -> int:
        """For a stage whose results are all of one size, as the last must be."""
        area = self._stage.y.size * self._stage.x.size
        largest = area if isinstance(area, int) else int(area.max())
        return largest * self._stage.channels * np.dtype(STORAGE[self._output.dtype]).itemsize

    def allocate(self, first: int, count: int) -> Pixels:
        """Room for this stage's results, back to back. Their sizes may differ."""
        channels, dtype = self._stage.channels, np.dtype(self._output.dtype)
        layouts = np.empty((count, 5), np.int64)
        for column, size in enumerate((self._stage.y.size, self._stage.x.size)):
            layouts[:, column] = size if isinstance(size, int) else size[first : first + count]
        area = layouts[:, 0] * layouts[:, 1]
        depth = 1 if self._output.planar else channels
        layouts[:, 2], layouts[:, 3], layouts[:, 4] = layouts[:, 1] * depth, depth, area if self._output.planar else 1
        layouts[:, 2:] *= dtype.itemsize
        sizes = area * channels * dtype.itemsize
        ends = np.cumsum(sizes)
        memory = np.empty(ends[-1], np.uint8)
        return Pixels(address_of(memory) + ends - sizes, layouts, channels, memory, dtype)

    def as_call(self, tables: tuple[int, int, int], owner: object) -> KernelCall | None:
        if self._row_bytes > codes.BAND_BYTES:
            return None
        addresses, layouts, stride = tables
        rows = [(self._columns.address, 0), (0, 1)]
        arguments = [
            (addresses, 8),
            (layouts, stride),
            (stride, 0),
            *rows,
            *((value, 0) for value in (0, *self._settings)),
        ]
        return KernelCall(self._kernel, self.sample_bytes(), arguments, owner)

    def run(self, tables: tuple[int, int, int], first: int, count: int, target: int) -> None:
        wide_row = np.empty(self._row_bytes, np.uint8) if self._row_bytes > codes.BAND_BYTES else None
        scratch = 0 if wide_row is None else address_of(wide_row)
        if self._kernel(count, target, *tables, self._columns.address, first, scratch, *self._settings) != codes.DONE:
            raise RuntimeError("A plan reaches outside its image. This is a fault in imfeed.")


class _Columns:
    """A plan's numbers as `kernels.views.number_at` reads them. Arrays are used where they lie."""

    def __init__(self, numbers: tuple[Numbers, ...], count: int) -> None:
        self._table = np.empty((len(numbers) * 3), np.int64)
        self.address = address_of(self._table)
        self._arrays = []
        entries, shared = [], []
        for number in numbers:
            if isinstance(number, int):
                entries += [self.address + 8 * (2 * len(numbers) + len(shared)), 0]
                shared.append(number)
            else:
                self._arrays.append(np.ascontiguousarray(number, np.int64).reshape(count))
                entries += [address_of(self._arrays[-1]), -1]
        self._table[: len(entries) + len(shared)] = entries + shared


def _per_plane(values: Array, planes: int, length: int) -> Array:
    rows = values.reshape(planes, -1)
    return np.tile(rows, (1, length // rows.shape[1]))


@functools.lru_cache(maxsize=64)
def _affine_patterns(scale: tuple[float, ...], bias: tuple[float, ...], planes: int) -> Array:
    return np.hstack([_per_plane(np.array(part, np.float32), planes, codes.PATTERN_VALUES) for part in (scale, bias)])


@functools.lru_cache(maxsize=64)
def _fill_patterns(fill: tuple[float, ...], dtype: str, planes: int) -> Bytes:
    values = stored_as(np.array(fill or (0,) * planes, np.float32), dtype)
    return _per_plane(values.view(np.uint8), planes, codes.PATTERN_BYTES)
