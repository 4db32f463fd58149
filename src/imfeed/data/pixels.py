"""Where the pixels of some samples lie in memory: the contract between sources and renderers."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from imfeed.core.ndarrays import Array, Integers, address_of


@dataclass(frozen=True, slots=True)
class Pixels:
    """An address, a size and strides for each sample. That describes memory maps, arrays and decoded images alike.

    Kernels trust these numbers, so they only ever come from real arrays or from offsets checked against their file.
    """

    addresses: Integers
    layouts: Integers
    """Height, width, and the strides in bytes of row, column and channel: one row for each sample, or one for all."""
    channels: int
    owner: object
    """Whatever keeps the memory alive."""
    dtype: np.dtype[np.generic] = np.dtype(np.uint8)  # noqa: RUF009 (a dtype is immutable)
    parts: Integers | None = None
    """Where these are parts of images: for each its top and left, its factor of reduction, and the whole's size."""

    @classmethod
    def of_batch(cls, images: Array) -> "Pixels":
        """From an N×H×W×C array with any strides."""
        addresses = address_of(images) + np.arange(len(images), dtype=np.int64) * images.strides[0]
        layout = np.array([(*images.shape[1:3], *images.strides[1:])], np.int64)
        return cls(addresses, layout, images.shape[3], images, images.dtype)

    @classmethod
    def of_images(cls, images: Sequence[Array]) -> "Pixels":
        """From H×W×C arrays of any sizes, with one dtype and channel count."""
        addresses = np.array([address_of(image) for image in images], np.int64)
        layouts = np.array([(*image.shape[:2], *image.strides) for image in images], np.int64)
        return cls(addresses, layouts, images[0].shape[2], images, images[0].dtype)

    @classmethod
    def merged(cls, pieces: Sequence[tuple["Pixels", Integers]]) -> "Pixels":
        """From several, each with the places that its samples take in the result."""
        count = sum(len(places) for _, places in pieces)
        addresses, layouts = np.empty(count, np.int64), np.empty((count, 5), np.int64)
        for piece, places in pieces:
            addresses[places], layouts[places] = piece.addresses, piece.layouts
        first, parts = pieces[0][0], None
        if any(piece.parts is not None for piece, _ in pieces):
            parts = np.empty((count, 5), np.int64)
            for piece, places in pieces:
                parts[places] = (
                    np.hstack([[(0, 0, 1)] * len(piece), piece.size_rows()]) if piece.parts is None else piece.parts
                )
        return cls(addresses, layouts, first.channels, pieces, first.dtype, parts)

    def __len__(self) -> int:
        return len(self.addresses)

    def kernel_arguments(self) -> tuple[int, int, int]:
        """The addresses of the two tables, and the bytes from one sample's layout to the next."""
        stride = self.layouts.strides[0] if len(self.layouts) > 1 else 0
        return address_of(self.addresses), address_of(self.layouts), stride

    def size_rows(self) -> Integers:
        """The height and width of each sample's whole image."""
        return np.broadcast_to(self.layouts[:, :2], (len(self), 2)) if self.parts is None else self.parts[:, 3:]

    def cropped(self, boxes: Integers) -> "Pixels":
        """A box of each image, with no copy. A box is its top, left, bottom and right in the whole, unreduced image."""
        inner = boxes if self.parts is None else boxes - self.parts[:, [0, 1, 0, 1]]
        if inner.min() < 0 or (inner[:, 2:] > self.layouts[:, :2]).any():
            raise RuntimeError("A box reaches outside its image. This is a fault in imfeed.")
        layouts = np.empty((len(self), 5), np.int64)
        layouts[:, :2], layouts[:, 2:] = inner[:, 2:] - inner[:, :2], self.layouts[:, 2:]
        starts = self.addresses + inner[:, 0] * layouts[:, 2] + inner[:, 1] * layouts[:, 3]
        return Pixels(starts, layouts, self.channels, self.owner, self.dtype)

    def image(self, index: int) -> Array:
        """A read-only H×W×C view of one sample."""
        height, width, *strides = self.layouts[index if len(self.layouts) > 1 else 0].tolist()
        interface = {
            "version": 3,
            "data": (int(self.addresses[index]), True),
            "typestr": self.dtype.str,
            "shape": (height, width, self.channels),
            "strides": tuple(strides),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))

    def images(self) -> list[Array]:
        return [self.image(index) for index in range(len(self))]

    def stacked(self) -> Array:
        """A copy of samples that all have one layout, as an N×H×W×C array. It costs no Python call for each."""
        first = int(self.addresses.argmin())
        image, offsets = self.image(first), self.addresses - self.addresses[first]
        if int(offsets.max()) * image.nbytes >= 1 << 62:  # more than NumPy can count
            return np.array(self.images())
        # As if an image began at every byte. Only those that do are read.
        anywhere = np.lib.stride_tricks.as_strided(image, (offsets.max() + 1, *image.shape), (1, *image.strides))
        stack: Array = anywhere[offsets]
        return stack
