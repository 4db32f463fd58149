"""One stage of a plan, ready to run on any part of the plan's samples."""

import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import CHANNEL_COUNTS, address_of
from imfeed.data.pixels import Pixels
from imfeed.engine.plan.stages import AnyStage, InPlace, Numbers, Stage
from imfeed.engine.render.cpu.kernel_arguments import NumberTable, affine_patterns, fill_patterns
from imfeed.engine.render.output import STORAGE, Output, Target, stored_as
from imfeed.runtime import native
from imfeed.runtime.kernels import codes
from imfeed.runtime.work_queue import KernelCall

_OUT_OF_BOUNDS = "A plan reaches outside its image. This is a fault in imfeed."
_LEAST_SCRATCH = 1 << 20
_thread_local = threading.local()


class Span(NamedTuple):
    """`count` consecutive samples. The first has the index `at` in `pixels`, and `first` in the plan."""

    pixels: Pixels
    at: int
    first: int
    count: int  # type: ignore[assignment]

    def tables(self) -> tuple[int, int, int]:
        addresses, layouts, stride = self.pixels.kernel_arguments()
        return addresses + 8 * self.at, layouts + stride * self.at, stride


def pass_for(stage: AnyStage, count: int, source_dtype: str, output: Output) -> "Pass":
    if isinstance(stage, Stage) and stage.holes:
        rest = pass_for(replace(stage, holes=()), count, source_dtype, replace(output, streams=False))
        return PaintPass(stage, count, rest)
    if isinstance(stage, InPlace):
        return InPlacePass(stage, count, source_dtype, output)
    return (ResamplePass if stage.resampling else GatherPass)(stage, count, source_dtype, output)


def kernel_for(stage: AnyStage, source_dtype: str) -> str:
    name = "in_place" if isinstance(stage, InPlace) else "resample" if stage.resampling else "gather"
    is_usual = source_dtype == "uint8" or (name, source_dtype) == ("gather", "float32")
    if is_usual and stage.channels in CHANNEL_COUNTS and not (isinstance(stage, Stage) and stage.filters_floats):
        return name
    return native.FLOAT + name


class Pass(ABC):
    def __init__(self, stage: AnyStage, output: Output) -> None:
        self.stage, self.output = stage, output

    @abstractmethod
    def render_into(self, span: Span, target: Target) -> None:
        """Render the samples into the target, back to back."""

    def render_intermediate(self, span: Span) -> Span:
        """Render the samples into new memory, for the next stage. Their sizes may differ."""
        channels, dtype, planar = self.stage.channels, np.dtype(STORAGE[self.output.dtype]), self.output.planar
        layouts = np.empty((span.count, 5), np.int64)
        for column, size in enumerate(self.stage.size):
            layouts[:, column] = size if isinstance(size, int) else size[span.first : span.first + span.count]
        area, depth = layouts[:, 0] * layouts[:, 1], 1 if planar else channels
        # With a stride of 0, the next stage can read a single channel as several.
        channel = 0 if channels == 1 else area if planar else 1
        layouts[:, 2], layouts[:, 3], layouts[:, 4] = layouts[:, 1] * depth, depth, channel
        layouts[:, 2:] *= dtype.itemsize
        sizes = area * (channels * dtype.itemsize)
        ends = np.cumsum(sizes)
        target = Target.empty((int(ends[-1]) // dtype.itemsize,), self.output.dtype)
        self.render_into(span, target)
        return Span(Pixels(target.address + ends - sizes, layouts, channels, target, dtype), 0, span.first, span.count)

    def as_call(self, pixels: Pixels, sample_bytes: int) -> KernelCall | None:
        return None


class GatherPass(Pass):
    def __init__(self, stage: Stage, count: int, source_dtype: str, output: Output) -> None:
        super().__init__(stage, output)
        self._stage, self._columns = stage, NumberTable((*stage.y, *stage.x), count)
        planes = stage.channels if output.planar else 1
        self._kernel = kernel_for(stage, source_dtype)
        tile_dtype = source_dtype if self._kernel == "gather" else "float32"
        self._affine = affine_patterns(stage.scale, stage.bias, planes)
        fill = stage.fill or (0,) * stage.channels
        self._fill = fill_patterns(fill, output.dtype if stage.fill_is_final else tile_dtype, planes)
        widest = stage.x.size if isinstance(stage.x.size, int) else int(stage.x.size.max())
        self._row_bytes = widest * stage.channels * np.dtype(tile_dtype).itemsize
        self._settings = (
            stage.channels,
            planes,
            codes.SOURCE_DTYPES.index(source_dtype),
            _target_code(output, revisits=stage.fill_is_final),
            address_of(self._affine),
            codes.BORDERS.index(stage.border),
            address_of(self._fill),
            stage.fill_is_final,
        )

    def render_into(self, span: Span, target: Target) -> None:
        wide = self._row_bytes > codes.BAND_BYTES
        scratch = _scratch(self._row_bytes + codes.PATTERN_BYTES).address if wide else 0
        arguments = (*span.tables(), self._columns.address, span.first, scratch, *self._settings)
        if native.kernel(self._kernel)(span.count, target.address, *arguments) != codes.DONE:
            raise RuntimeError(_OUT_OF_BOUNDS)

    def as_call(self, pixels: Pixels, sample_bytes: int) -> KernelCall | None:
        if self._row_bytes > codes.BAND_BYTES:
            return None
        addresses, layouts, stride = pixels.kernel_arguments()
        if self._suits_crop(pixels):
            tables = [(addresses, 8), (layouts, 0), (self._columns.address, 0), (0, 1)]
            settings = self._stage.channels, address_of(self._affine), address_of(self._fill), self._stage.fill_is_final
            kernel, arguments = "crop", tables + [(value, 0) for value in settings]
        else:
            tables = [(addresses, 8), (layouts, stride), (stride, 0), (self._columns.address, 0), (0, 1)]
            kernel, arguments = self._kernel, tables + [(value, 0) for value in (0, *self._settings)]
        return KernelCall(native.kernel(kernel), sample_bytes, arguments, (self, pixels))

    def _suits_crop(self, pixels: Pixels) -> bool:
        stage, output = self._stage, self.output
        height, width, row, column, _ = pixels.layouts[0].tolist()
        return (
            (self._kernel, stage.border) == ("gather", "constant")
            and (len(pixels.layouts), pixels.dtype.name, row, column) == (1, "uint8", width, 1)
            and (output.dtype, output.streams) == ("float32", False)
            and (output.planar or stage.channels == 1)
            and height * width <= codes.CROP_PLANE_BYTES
            and isinstance(stage.x.size, int)
            and codes.NARROWEST_CROP <= stage.x.size <= codes.WIDEST_CROP
        )


class ResamplePass(Pass):
    def __init__(self, stage: Stage, count: int, source_dtype: str, output: Output) -> None:
        super().__init__(stage, output)
        assert stage.resampling
        kind, height, width, insets = stage.resampling
        self._columns = NumberTable((*stage.y, *stage.x, height, width, *insets, kind), count)
        planes = stage.channels if output.planar else 1
        self._affine = affine_patterns(stage.scale, stage.bias, planes)
        self._kernel = kernel_for(stage, source_dtype)
        self._settings = (
            stage.channels,
            planes,
            _target_code(output),
            address_of(self._affine),
            codes.SOURCE_DTYPES.index(source_dtype),
        )

    def render_into(self, span: Span, target: Target) -> None:
        kernel, needed = native.kernel(self._kernel), 0
        while True:
            scratch = _scratch(needed)
            arguments = (*span.tables(), self._columns.address, span.first, scratch.address, scratch.array.size)
            result = kernel(span.count, target.address, *arguments, *self._settings)
            if result == codes.DONE:
                return
            if result >= 0:
                raise RuntimeError(_OUT_OF_BOUNDS)
            needed = -2 * result


class InPlacePass(Pass):
    """It works in place, on the planar result of the stage before it, and is never the last."""

    def __init__(self, stage: InPlace, count: int, source_dtype: str, output: Output) -> None:
        super().__init__(stage, output)
        self._kernel, self._colours = kernel_for(stage, source_dtype), stage.colours
        self._parameters = [np.ascontiguousarray(step.parameters, np.float32) for step in stage.steps]
        numbers: list[Numbers] = []
        self._tables = [np.asarray(step.fill if step.table is None else step.table, np.float32) for step in stage.steps]
        for step, parameters, table in zip(stage.steps, self._parameters, self._tables, strict=True):
            fill = address_of(table) if table.size else codes.NO_FILL
            if step.fill and source_dtype == "uint8":
                fill = int.from_bytes(bytes(map(int, step.fill)), "little")
            stride = parameters.strides[0] if len(parameters) > 1 else 0
            numbers += [step.operation, address_of(parameters), stride, fill, *step.reach]
        self._columns = NumberTable(tuple(numbers), count)

    def render_intermediate(self, span: Span) -> Span:
        arguments = (*span.tables(), self._columns.address, span.first, len(self._parameters), self.stage.channels)
        result = 0
        while result != codes.DONE:
            scratch = _scratch(-result)
            result = native.kernel(self._kernel)(
                span.count, *arguments, self._colours, scratch.address, scratch.array.size
            )
        return span

    def render_into(self, span: Span, target: Target) -> None:
        raise RuntimeError("A plan ends with a stage that works in place. This is a fault in imfeed.")


class PaintPass(Pass):
    """A stage's holes, painted over the finished result of the rest of it."""

    def __init__(self, stage: Stage, count: int, rest: Pass) -> None:
        super().__init__(stage, rest.output)
        self._rest = rest
        self._palettes = [
            np.ascontiguousarray(stored_as(hole.palette.astype(np.float32), rest.output.dtype)) for hole in stage.holes
        ]
        numbers = list(stage.size)
        for hole, palette in zip(stage.holes, self._palettes, strict=True):
            numbers += [*hole[:4], hole.pattern, address_of(palette), palette.shape[1], int(hole.is_plain)]
        self._columns = NumberTable(tuple(numbers), count)
        self._settings = (len(stage.holes), stage.channels, rest.output.planar, self._palettes[0].itemsize)

    def render_into(self, span: Span, target: Target) -> None:
        self._rest.render_into(span, target)
        arguments = (self._columns.address, span.first, *self._settings)
        if native.kernel("paint")(span.count, target.address, *arguments) != codes.DONE:
            raise RuntimeError(_OUT_OF_BOUNDS)


def _target_code(output: Output, *, revisits: bool = False) -> int:
    streams = output.streams and output.dtype == "float32" and not revisits
    return codes.STREAMED if streams else codes.DTYPES.index(output.dtype)


def _scratch(size: int) -> Target:
    """This thread's working memory, of at least this size."""
    scratch: Target | None = getattr(_thread_local, "scratch", None)
    if scratch is None or scratch.array.size < size:
        scratch = _thread_local.scratch = Target.empty((max(size, _LEAST_SCRATCH),), "uint8")
    return scratch
