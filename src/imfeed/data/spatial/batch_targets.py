"""What the engine is given beside the images."""

from collections.abc import Mapping
from dataclasses import dataclass

from imfeed.core.ndarrays import Array, Integers
from imfeed.data.bit_depth import BitDepth
from imfeed.data.pixels import Pixels
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial_field import SpatialField


@dataclass(frozen=True)
class Targets:
    """The spatial fields of some samples, in the coordinates of their images as those are read."""

    fields: Mapping[str, SpatialField]
    maps: Mapping[str, Pixels]
    objects: Mapping[str, ObjectTable]
    scales: Mapping[str, int]
    """How many times as large as the image each second image is."""
    sizes: Integers
    """The height and width of each sample's image."""
    shrinkage: Array
    """For each sample, the height and width of its image over those of the original."""
    bit_depths: Mapping[str, BitDepth | None]
    """Of each second image."""
