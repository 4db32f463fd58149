"""Repeated augmentation (Hoffer et al., 2020): an epoch shows fewer samples, each several times."""

from imfeed.core.arguments import whole_number
from imfeed.core.ndarrays import Integers

# Copies stand this far apart: near enough to share a batch, but never neighbours, which MixUp would blend. It is part
# of the order, so it never changes.
_APART = 8


def checked_repeats(repeats: object, *, is_drawn: bool, has_buckets: bool) -> int:
    count = whole_number("repeats", repeats, 1)
    if count > 1 and not is_drawn:
        raise ValueError(f"With repeats={count}, every epoch would show the same few samples. Pass shuffle=True.")
    if count > 1 and has_buckets:
        raise ValueError("buckets regroup the samples, which would part their repeats. Leave out one of the two.")
    return count


def unrepeated(places: Integers, repeats: int) -> Integers:
    """The places of an epoch without repeats whose samples these places show."""
    return places if repeats == 1 else places // _APART // repeats * _APART + places % _APART
