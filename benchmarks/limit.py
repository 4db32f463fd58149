"""The bare work on every byte, on every core, with nothing to shuffle, augment or hand over."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import CORES

_CACHE_LINE = 64


def _in_threads(work: Callable[[Any, np.ndarray], None], parts: Sequence[Any], buffer_bytes: int) -> Iterable[Any]:
    """Each part once it is done, endlessly. A thread has one buffer, and never waits for its next part."""
    own = threading.local()

    def allocate() -> None:
        spare = np.empty(buffer_bytes + _CACHE_LINE, np.uint8)
        own.buffer = spare[-spare.ctypes.data % _CACHE_LINE :][:buffer_bytes]

    def do(part: Any) -> Any:
        work(part, own.buffer)
        return (part,)

    with ThreadPoolExecutor(CORES, initializer=allocate) as pool:
        pending: deque[Any] = deque()
        for part in cycle(parts):
            pending.append(pool.submit(do, part))
            if len(pending) > 2 * CORES:
                yield pending.popleft().result()


def casting(images: np.ndarray, batch: int) -> Iterable[Any]:
    """Casts the bytes to float32 in order, a batch at a time. A thread takes its whole share without the GIL."""
    import numba

    @numba.njit(nogil=True)
    def cast(pixels: np.ndarray, floats: np.ndarray) -> None:
        for start in range(0, len(pixels), len(floats)):
            stretch = pixels[start : start + len(floats)]
            for at in range(len(stretch)):
                floats[at] = stretch[at]

    def work(part: np.ndarray, buffer: np.ndarray) -> None:
        floats = buffer.view(np.float32)
        cast(part.reshape(-1), floats)
        if floats[(part.size - 1) % len(floats)] != part.flat[-1]:
            raise RuntimeError("The cast did not reach the last pixel.")

    return _in_threads(work, np.array_split(images, CORES), 4 * batch * images[0].size)


def decoding(paths: Sequence[str]) -> Iterable[Any]:
    """Decodes whole JPEG files from memory, with imfeed's decoder and settings."""
    import simplejpeg

    contents = [Path(path).read_bytes() for path in paths]
    largest = max(height * width for height, width, *_ in map(simplejpeg.decode_jpeg_header, contents))

    def work(part: Sequence[bytes], buffer: np.ndarray) -> None:
        for content in part:
            simplejpeg.decode_jpeg(content, "RGB", fastdct=False, fastupsample=False, buffer=buffer)

    return _in_threads(work, [contents[start : start + 16] for start in range(0, len(contents), 16)], 3 * largest)
