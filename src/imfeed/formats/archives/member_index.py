"""What is known of archives' members, kept in the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.io.storage.cache import file_version
from imfeed.io.storage.derived import kept
from imfeed.io.storage.name_table import Names

_VERSION = 5


@dataclass(frozen=True)
class Index:
    names: Names
    rows: Integers
    metadata: dict[str, Any]
    """Plain JSON."""


def subject_of(paths: Sequence[Path]) -> str:
    return f"{paths[0].resolve()}{f' to {paths[-1].name} ({len(paths):,} files)' * (len(paths) > 1)}"


def cached_index(kind: str, subject: str, paths: Sequence[Path], build: Callable[[], Index]) -> Index:
    """It is built once for each version of the files, if the cache can be written."""

    def write(file: BinaryIO) -> dict[str, Any]:
        index = build()
        file.write(index.rows.tobytes())
        file.write(index.names.to_bytes())
        return {"shape": index.rows.shape, "metadata": index.metadata}

    version = _VERSION, [(str(path.resolve()), file_version(path)) for path in paths]
    entry = kept(kind, subject, version, write, bulky=False)
    count, width = entry.metadata["shape"]
    content = entry.content.copy()  # which frees the map's descriptor
    rows = content[: 8 * count * width].view(np.int64).reshape(count, width)
    return Index(Names.from_bytes(content[rows.nbytes :]), rows, entry.metadata["metadata"])
