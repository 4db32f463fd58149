"""Pairs of images that have similar sketches, found without comparing all pairs."""

from collections.abc import Iterator

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.runtime.draws import key, keys_for
from imfeed.tools.audit.spectra import spectrum

_SIDE = 8
SKETCH_LENGTH = _SIDE * _SIDE
_EVEN = SKETCH_LENGTH // 2
_UNIT = 1 << 14
_LEAST_CONTRAST = 0.25
_LEAST_SIMILARITY = 0.99  # the cosine that a small image keeps with itself, halved and enlarged again
_LEAF = 48
_LEAVES_AT_ONCE = 128
_ROWS_AT_ONCE = 256  # larger products wake BLAS's threads, which then spin on the cores that ours need


def sketches(planes: Array) -> Array:
    """For each image an int16 vector of length _UNIT, or zeros if it is flat. Mirroring negates its second half."""
    spectra = spectrum(planes, _SIDE, _SIDE)
    spectra[:, 0, 0] = 0
    rows = np.concatenate([spectra[:, :, start::2].reshape(len(planes), _EVEN) for start in (0, 1)], axis=1)
    contrast = np.linalg.norm(rows, axis=1, keepdims=True)
    unit: Array = np.rint(rows * _UNIT / np.where(contrast < _LEAST_CONTRAST, np.inf, contrast))
    return unit.astype(np.int16)


def close_pairs(rows: Array, attempt: int) -> Iterator[tuple[Integers, Integers, Array]]:
    """Yields the close pairs within the leaves of one random tree, in both orders, with their similarity.

    Duplicates are far closer than other images, so few trees separate them. Each attempt builds another tree.
    """
    leaves = _leaves(rows, attempt)
    for start in range(0, len(leaves), _LEAVES_AT_ONCE):
        members = leaves[start : start + _LEAVES_AT_ONCE]
        block = rows[members] * np.float32(1 / _UNIT)
        even, odd = block[..., :_EVEN], block[..., _EVEN:]
        similarity = np.abs(odd @ odd.transpose(0, 2, 1).copy())
        similarity += even @ even.transpose(0, 2, 1).copy()
        close = np.flatnonzero(similarity >= _LEAST_SIMILARITY)
        leaf, row, column = np.unravel_index(close, similarity.shape)
        yield members[leaf, row], members[leaf, column], similarity.ravel()[close]


def _leaves(rows: Array, attempt: int) -> Integers:
    """Halve the rows again and again at the median of a random direction, which stays balanced on clustered data."""
    depth = (max(len(rows) - 1, 0) // _LEAF).bit_length()
    bits = keys_for(np.arange(depth * SKETCH_LENGTH), key("audit", attempt)) >> np.uint64(40)
    directions = (bits / 2**23 - 1).astype(np.float32).reshape(depth, SKETCH_LENGTH)
    heights = np.empty((depth, len(rows)), np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE].astype(np.float32)
        np.abs(block[:, _EVEN:], out=block[:, _EVEN:])  # so that mirror images fall together
        heights[:, start : start + _ROWS_AT_ONCE] = directions @ block.T
    # Some rows are repeated, so that all leaves have one size.
    nodes = np.resize(np.arange(len(rows)), (1, -(-len(rows) >> depth) << depth))
    for level in heights:
        half = nodes.shape[1] // 2
        nodes = np.take_along_axis(nodes, np.argpartition(level[nodes], half, axis=1), axis=1).reshape(-1, half)
    return nodes
