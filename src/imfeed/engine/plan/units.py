"""What the pixels' numbers mean at one point in a list of transforms."""

from typing import NamedTuple

from imfeed.data.bit_depth import BitDepth


class Units(NamedTuple):
    """Pixels are either 8-bit, or floats in which white is 1. Deep pixels become such floats in the first pass."""

    eight_bit: bool = True
    white: float | None = 255
    """In the units that fills and thresholds are given in. None once the pixels are normalised."""
    dtype: str | None = "uint8"
    """What a function of the user's gets, with that white. None if it cannot run here."""
    is_deep: bool = False
    """Whether the data is. Every channel is then a band of its own, and a fourth is not alpha."""

    @classmethod
    def of(cls, bit_depth: BitDepth | None) -> "Units":
        return cls(False, bit_depth.white, bit_depth.dtype, is_deep=True) if bit_depth else cls()

    @property
    def divisor(self) -> float:
        """From a fill or a threshold as it is given to the pixels' own numbers."""
        return 1 if self.eight_bit else self.white or 1

    @property
    def needs_scaling(self) -> bool:
        """Whether stored pixels are yet to be divided by white, and made floats."""
        return not self.eight_bit and self.dtype is not None


EIGHT_BIT = Units()
HELD_FLOATS = Units(eight_bit=False, white=1, dtype=None)
"""Floats that are given to `augment`, which are taken as they are."""
