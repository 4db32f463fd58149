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
    """Its parts are functions that may raise FrameError, so that a bad frame harms only its own split."""

    file: Path
    number: int
    """Its place in the file, from 0."""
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
    format: str
    frames: Callable[[], Sequence[Frame]]
    """All frames, in the order that numbers the views."""
    splits: FramesBySplit
    near: float
    far: float


def dealt(frames: Sequence[Frame], held: Mapping[str, Iterable[int]], rest: str = "train") -> FramesBySplit:
    """Splits of the numbered views, and one of all other views. Empty ones are left out."""
    numbers = {split: list(each) for split, each in held.items()}
    numbers.setdefault(rest, []).extend(sorted(set(range(len(frames))).difference(*numbers.values())))
    return {split: partial(list, [frames[number] for number in each]) for split, each in numbers.items() if each}
