"""The images in the cells of a table in memory, all as the bytes of image files."""

import hashlib
import io
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes, to_numpy
from imfeed.data.labels import plain_cell
from imfeed.data.sources.blobs import Blobs
from imfeed.formats.tables.frame_columns import Cells, first_cell, is_gap, is_pillow_image
from imfeed.io.storage.cache import Origin


def content_of(cell: Any) -> Any:
    """A path as text, None for a gap, and what Hugging Face's dict of `bytes` and `path` holds."""
    if isinstance(cell, Mapping):
        cell = cell.get("bytes") or cell.get("path")
    return os.fspath(cell) if isinstance(cell, os.PathLike) else None if is_gap(cell) else cell


def _stored_name(cell: Any) -> str | None:
    return str(cell["path"]) if isinstance(cell, Mapping) and cell.get("path") else None


def as_png(image: Any) -> bytes:
    """Without compression, which makes it lossless and quick."""
    from PIL import Image

    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    try:
        image.load()
    except OSError as error:
        raise ValueError(f"Its Pillow image cannot be read ({error}).") from error
    if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
        if image.mode.startswith(("F", "I")):  # converting would clip these
            raise ValueError(f"Its mode is {image.mode}, which is not 8-bit. Give it as an array, or convert it.")
        image = image.convert("RGB")
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=0)
    return content.getvalue()


def as_map_file(cell: Any) -> bytes:
    """A mask or a depth map, of any dtype, as the bytes of a file."""
    if is_pillow_image(cell) and not cell.mode.startswith(("F", "I")):
        return as_png(cell)
    array = to_numpy(cell)
    content = io.BytesIO()
    np.save(content, np.array(plain_cell(cell)) if array.dtype == object else array, allow_pickle=False)
    return content.getvalue()


class CellImages(Blobs):
    """Cells of bytes, or of names that lead from `root` to a file."""

    def __init__(self, cells: Cells, root: Path, where: Callable[[int], str]) -> None:
        self._cells, self._root, self._where = cells, root, where
        self.has_paths = _stored_name(first_cell(cells)) is not None

    def __len__(self) -> int:
        return len(self._cells)

    def read(self, sample: int) -> bytes | memoryview | Bytes:
        content = content_of(self._cells[sample])
        if content is None:
            raise DataError(f'There is no image in {self.describe(sample)}. Fix the table, or pass on_error="skip".')
        try:
            return (self._root / content).read_bytes() if isinstance(content, str) else bytes(content)
        except (OSError, ValueError) as error:
            raise DataError(f"The image of {self.describe(sample)} cannot be read ({error}). Check root=.") from error

    def describe(self, sample: int) -> str:
        return self._where(sample)

    def path(self, sample: int) -> str:
        return _stored_name(self._cells[sample]) or self.describe(sample)

    def origin(self) -> Origin:
        return Origin(f"images of a table in memory ({self._digest[:8]})", self._digest)

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for sample in range(len(self)):
            content: Any = b""
            with suppress(DataError):
                content = self.read(sample)
            digest.update(hashlib.sha256(content).digest())
        return digest.hexdigest()
