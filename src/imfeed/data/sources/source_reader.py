"""A data set's way to its pixels: one flat list of sources, whatever joins and caches made it."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import CHANNEL_COUNTS, Integers, Shape, spread, within_budget
from imfeed.data.bit_depth import DEFAULT_WHITES, BitDepth
from imfeed.data.pixels import Pixels
from imfeed.data.segments import Segments
from imfeed.data.sources.source import PIXELS_AT_ONCE, Source
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.mapped import watch_maps

_PROBES = 16


class Reader:
    """Its methods are those of `Source`, for ids that count through all the sources.

    Args:
        opened: The sources as they were opened. They name the samples and say whether a bad one may be skipped.
        serving: The sources that pixels come from: the same ones, or caches of them.
        lineage: How the reader came about, as a postfix program, since saved states hold a hash that nests likewise.
    """

    def __init__(self, opened: Sequence[Source], serving: Sequence[Source], lineage: Sequence[tuple[str, int]]) -> None:
        self.opened, self.serving, self._lineage = Segments(opened), Segments(serving), lineage
        shapes = {source.stored_shape for source in serving}
        self.stored_shape = shapes.pop() if len(shapes) == 1 else None
        self.reduced_decoding = any(source.reduced_decoding for source in serving)
        self.skipped: dict[int, str] = {}
        """Why each sample that was passed over could not be read."""
        self.leases: Sequence[object] = ()
        """What keeps streamed shards on disk for as long as this reader lives."""

    @classmethod
    def of(cls, source: Source) -> "Reader":
        return cls([source], [source], [("open", 0)])

    @classmethod
    def spaced(cls, sources: Sequence[Source], starts: Integers) -> "Reader":
        """Some shards of a larger whole, each with the ids that it has there."""
        reader = cls(sources, sources, [*[("open", 0)] * len(sources), ("join", len(sources))])
        reader.opened = reader.serving = Segments(sources, starts)
        return reader

    @classmethod
    def joined(cls, parts: Sequence["Reader"]) -> "Reader":
        if len({part.channels for part in parts}) > 1:
            raise ValueError(f"Data sets with {[part.channels for part in parts]} channels cannot be joined.")
        if len(depths := {part.bit_depth or BitDepth("uint8", 255) for part in parts}) > 1:
            found = " and ".join(f"{dtype} with white at {white:g}" for dtype, white in sorted(depths))
            raise ValueError(f"Data sets of {found} cannot be joined. Open all with the same bit_depth= and white=.")
        return cls(
            [source for part in parts for source in part.opened.parts],
            [source for part in parts for source in part.serving.parts],
            [*chain.from_iterable(part._lineage for part in parts), ("join", len(parts))],
        )

    def served_by(self, cache: Source, max_side: int | None) -> "Reader":
        reader = Reader(self.opened.parts, [cache], [*self._lineage, *([("shrink", max_side)] if max_side else [])])
        reader.skipped = self.skipped
        return reader

    def __len__(self) -> int:
        return len(self.opened)

    @property
    def channels(self) -> int:
        return self.serving.parts[0].channels

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self.serving.parts[0].dtype

    @property
    def bit_depth(self) -> BitDepth | None:
        """None for ordinary 8-bit images."""
        dtype = self.dtype.name
        found = BitDepth(dtype, self.opened.parts[0].white or DEFAULT_WHITES[dtype])
        return None if found == ("uint8", 255) and self.channels in CHANNEL_COUNTS else found

    @property
    def is_shrunk(self) -> bool:
        return any(step == "shrink" for step, _ in self._lineage)

    @property
    def skips_errors(self) -> bool:
        return any(source.skip_errors for source in self.opened.parts)

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        if self.serving.is_one_part:
            return self.serving.parts[0].read(ids, regions)
        pieces = []
        for source, own, places in self.serving.route(ids):
            boxes = None if regions is None else regions[places]
            if boxes is not None and not source.reduced_decoding:
                boxes[:, 4] = 1
            pieces.append((source.read(own, boxes), places))
        return Pixels.merged(pieces)

    def in_runs(self, ids: Integers) -> Iterator[tuple[slice, Integers]]:
        """Runs of the ids whose pixels fit in memory together, whatever the mix of sizes, with their quick sizes."""
        sizes = self.sizes(ids, quick=True)
        return ((run, sizes[run]) for run in within_budget(sizes[:, 0] * sizes[:, 1], PIXELS_AT_ONCE))

    def known_sizes(self, ids: Integers) -> Integers:
        return self.serving.gather(ids, lambda source, own: source.known_sizes(own))

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        return self.serving.gather(ids, lambda source, own: source.sizes(own, quick=quick))

    def original_sizes(self, ids: Integers, sizes: Integers) -> Integers:
        if not self.is_shrunk:
            return sizes
        originals = np.empty_like(sizes)
        for source, own, places in self.serving.route(ids):
            originals[places] = source.original_sizes(own, sizes[places])
        return originals

    def common_shape(self, ids: Integers, *, guess: bool = False) -> Shape | None:
        """The shape that these images share, or None. Certainty may take reading them all; a guess reads a few."""
        if self.stored_shape or not len(ids):
            return self.stored_shape
        probes = np.concatenate([places[spread(len(places), _PROBES)] for *_, places in self.serving.route(ids)])
        sizes = _one_or_two(self.sizes(ids[probes]))
        if len(sizes) < 2 and len(probes) < len(ids) and (not guess or not len(sizes) or self.is_ready(ids)):
            sizes = _one_or_two(self.sizes(ids))
        if not len(sizes):
            sizes = self.read(ids[:1]).size_rows()  # raises with the cause
        return (int(sizes[0, 0]), int(sizes[0, 1]), self.channels) if len(sizes) == 1 else None

    def is_ready(self, ids: Integers) -> bool:
        if self.serving.is_one_part:
            return self.serving.parts[0].is_ready(ids)
        return all(source.is_ready(own) for source, own, _ in self.serving.route(ids))

    def task_size(self) -> int:
        return min(source.task_size() for source in self.serving.parts)

    def shard_starts(self) -> Integers:
        """The first id of each file that holds samples, and then the end of the last."""
        each = zip(self.opened.starts, self.opened.parts, strict=True)
        starts = [start + np.cumsum([0, *source.shard_counts()[:-1]]) for start, source in each]
        return np.concatenate([*starts, [len(self)]])

    def describe(self, sample: int) -> str:
        source, own = self.opened.locate(sample)
        return source.describe(own)

    def pass_over(self, sample: int, error: DataError) -> None:
        """Report a bad sample, once, or raise its error if skipping was not asked for."""
        source, own = self.opened.locate(sample)
        if not source.skip_errors:
            raise error
        self.skipped.setdefault(sample, str(error))
        if own not in source.reported:
            source.reported.add(own)
            warn(f"Skipped a sample ({len(source.reported)} so far): {error}")

    def check_unchanged(self) -> None:
        for source in self.serving.parts:
            source.check_unchanged()
        watch_maps()

    def origin(self) -> Origin | None:
        origins = [origin for source in self.serving.parts if (origin := source.origin())]
        if len(origins) < len(self.serving.parts):
            return None
        return Origin(" + ".join(origin.subject for origin in origins), [origin.version for origin in origins])

    def fingerprint(self, *, earlier: bool = False) -> bytes:
        """With `earlier`, the one that earlier releases gave the same images."""
        for source in (*self.serving.parts, *self.opened.parts):
            source.check_unchanged()
        sources, stack = iter(self.opened.parts), []
        for step, number in self._lineage:
            if step == "open":
                source = next(sources)
                stack.append(source.earlier_fingerprint() if earlier else source.fingerprint())
                chosen = source.pixel_options.white, source.pixel_options.bands, source.pixel_options.nan
                if chosen != (None, None, None):
                    stack[-1] = hashlib.sha256(stack[-1] + repr(chosen).encode()).digest()
            elif step == "join":
                stack[-number:] = [hashlib.sha256(b"".join(stack[-number:])).digest()]
            else:
                stack[-1] = hashlib.sha256(b"%b%d" % (stack[-1], number)).digest()
        return stack[0]


def _one_or_two(sizes: Integers) -> Integers:
    """The first known size, and the first that differs from it."""
    known = sizes[sizes[:, 0] > 0]
    return np.vstack([known[:1], known[(known != known[:1]).any(axis=1)][:1]])
