"""What TFDS's features.json says of pixels that are a Tensor feature, which the records themselves do not."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from imfeed.core.errors import DataError
from imfeed.formats.options import MOST_SIDE
from imfeed.formats.tfrecord.side_files import NOT_AS_DESCRIBED, described_feature


class DescribedTensor(NamedTuple):
    shape: tuple[int, ...] | None = None
    """In the stored order of axes. None unless it is an image's, with every side fixed."""
    dtype: str | None = None


def described_tensor(folder: Path, key: str) -> DescribedTensor:
    with suppress(*NOT_AS_DESCRIBED):
        tensor = described_feature(folder, key)["tensor"]
        if tensor.get("encoding") == "zlib":
            raise DataError(
                f"{folder / 'features.json'} says that {key!r} is compressed with zlib, which is not read. "
                "Build the data set with the encoding 'bytes', or use imfeed.from_sequence."
            )
        shape = tuple(map(int, tensor["shape"]["dimensions"]))
        is_image = len(shape) in (2, 3) and all(0 < side <= MOST_SIDE for side in shape)
        return DescribedTensor(shape if is_image else None, str(tensor["dtype"]))
    return DescribedTensor()
