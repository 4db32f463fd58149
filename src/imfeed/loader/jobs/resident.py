"""A data set that stays on a device as 8-bit pixels."""

import math

import numpy as np
import torch

from imfeed.core.ndarrays import Array, Integers, Shape
from imfeed.data import Dataset
from imfeed.data.pixels import Pixels
from imfeed.data.sources.scanning import scan
from imfeed.engine.chains import Chain
from imfeed.engine.planning import NO_KEYS, planned
from imfeed.engine.render.device.transfer import Transfer
from imfeed.engine.render.output import Output

_MOST_BYTES_ON_MPS = (1 << 31) - 1  # not all of its operations index with 64 bits


def room_for(dataset: Dataset, shape: Shape, transfer: Transfer, allowed: int | None) -> tuple[bool, str]:
    """Whether the pixels fit, and the numbers that say so. The model has yet to take its memory, so most is left."""
    size, free = len(np.unique(dataset._ids)) * math.prod(shape), transfer.free_bytes()
    if free is None and allowed is None:
        return False, "the device does not tell how much memory it has free"
    if transfer.device.type == "mps" and size > _MOST_BYTES_ON_MPS:
        return False, f"its {size / 1e6:,.1f} MB are more than the 2 GiB that imfeed keeps on MPS"
    if allowed is None:
        assert free is not None
        allowed, limit = free // 4, f"a quarter of the {free / 1e6:,.1f} MB free"
    else:
        limit = f"the device_cache_size of {allowed / 1e6:,.1f} MB"
    fits = size <= allowed
    return fits, f"its {size / 1e6:,.1f} MB are {'within' if fits else 'more than'} {limit}"


class Resident:
    """Holds only the samples of the view, each once, laid out as the batches will be."""

    def __init__(self, dataset: Dataset, shape: Shape, planar: bool, transfer: Transfer) -> None:
        ids, self.rows = np.unique(dataset._ids, return_inverse=True)
        """For each position in the data set, the number of its image here."""
        self.shape = (len(ids), *shape)
        output = Output("uint8", planar)
        stored = torch.empty((len(ids), *output.memory_shape(shape)), dtype=torch.uint8, device=transfer.device)

        def gathered(places: Integers, pixels: Pixels) -> tuple[int, Array]:
            return int(places[0]), planned(Chain(()), pixels, NO_KEYS, str).as_batch(output)

        # In pieces, so that the host never holds a second copy.
        filled = 0
        for first, piece in scan(dataset._reader, ids, gathered, f"Copying images to {transfer.device}"):
            stored[first : first + len(piece)].copy_(torch.from_numpy(piece))
            filled += len(piece)
        if filled != len(ids):
            raise RuntimeError("Some images did not reach the device. This is a fault in imfeed.")
        self.images = transfer.settled(stored.permute(0, 2, 3, 1) if planar else stored)
