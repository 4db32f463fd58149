"""What every scene format provides: frames that have not been read yet."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from imfeed.core.ndarrays import Array, Bytes
from imfeed.nerf.camera import Lens

# The original NeRF's bounds for its synthetic scenes. Their files do not hold them.
SYNTHETIC_BOUNDS = (2.0, 6.0)


@dataclass(frozen=True)
class Frame:
    """One view as a file lists it. Its parts are read lazily, so that a FrameError affects only its own split."""

    file: Path
    number: int
    """Its index in the file, from 0."""
    name: str
    pose: Callable[[], Array]
    lens: Callable[[], Lens]
    image: Callable[[], Bytes]
    """H×W×3 or H×W×4."""
    factor: int = 1
    """How many times smaller than full resolution the image is stored."""

    def __str__(self) -> str:
        return f"{self.file}, frame {self.number}" + f" ({self.name})" * bool(self.name)


FramesBySplit: TypeAlias = dict[str, Callable[[], Sequence[Frame]]]


@dataclass(frozen=True)
class Capture:
    """A scene's files, parsed but with no image read."""

    format: str
    frames: Callable[[], Sequence[Frame]]
    """All frames, in the order that numbers the views."""
    splits: FramesBySplit
    near: float
    far: float


def split_frames(frames: Sequence[Frame], held: Mapping[str, Iterable[int]]) -> FramesBySplit:
    """Split frames by their indices. The rest become `train`, or `extra` if that is given. Empty splits are omitted."""
    rest = "extra" if "train" in held else "train"
    numbers = {split: list(each) for split, each in held.items()}
    numbers.setdefault(rest, []).extend(sorted(set(range(len(frames))).difference(*numbers.values())))
    return {split: partial(list, [frames[number] for number in each]) for split, each in numbers.items() if each}
