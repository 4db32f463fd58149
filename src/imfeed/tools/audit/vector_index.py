"""An approximate index for the largest dot product: inverted lists around k-means centres, which are indexed alike."""

from functools import partial

import numpy as np

from imfeed.core.ndarrays import Array, Integers, address_of, in_parts
from imfeed.runtime import native
from imfeed.runtime.draws import key, keys_for
from imfeed.runtime.threads import in_parallel

LENGTH, UNIT = 64, 127
_BLOCK, _LANES, _SLOT_BITS = 16, 8, 16
_VECTORS_PER_CENTRE = 96
_LISTS_PER_VECTOR = 5
_LONGEST_LIST = 1536  # bounds the work for a query, however the vectors crowd together
_ROUNDS = 3
_VECTORS_IN_A_TASK = 1 << 14
_NOBODY = -1


def quantised(vectors: Array, least_norm: float = 1e-6) -> Array:
    """As int8 of length UNIT, or as zeros if they are shorter than `least_norm`."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., np.newaxis]
    scaled: Array = vectors * (UNIT / np.where(norms < least_norm, np.inf, norms))
    return np.rint(scaled, out=scaled).astype(np.int8)


class VectorIndex:
    """Each vector is listed under several centres, so that a query needs to scan only the list of its nearest."""

    def __init__(self, vectors: Array, owners: Integers | None = None) -> None:
        self._centres: VectorIndex | None = None
        members, sizes = np.arange(len(vectors)), np.array([len(vectors)])
        if len(vectors) > _LONGEST_LIST:
            centres = _k_means(vectors, len(vectors) // _VECTORS_PER_CENTRE)
            self._centres = VectorIndex(centres)
            # All first choices come before any second choice, so those are the last to be cut from a full list.
            lists = self._centres._assigned(vectors, _LISTS_PER_VECTOR).T.ravel()
            members, sizes = np.argsort(lists, kind="stable") % len(vectors), np.bincount(lists, minlength=len(centres))
        lengths = np.minimum(sizes, _LONGEST_LIST)
        self._starts = np.concatenate([[0], np.cumsum(np.maximum(-(-lengths // _BLOCK), 1))])
        self._rows = np.full(self._starts[-1] * _BLOCK, _NOBODY, np.int32)
        self._blocks = np.zeros((self._starts[-1], LENGTH // 2, _BLOCK, 2), np.int8)
        for start, end, first, length in zip(
            self._starts, self._starts[1:], np.cumsum(sizes) - sizes, lengths, strict=False
        ):
            rows = self._rows[start * _BLOCK : end * _BLOCK]
            rows[:length] = members[first : first + length]
            listed = vectors[rows] * (rows != _NOBODY)[:, np.newaxis]
            self._blocks[start:end] = listed.reshape(-1, _BLOCK, LENGTH // 2, 2).swapaxes(1, 2)
        self._owners = self._rows if owners is None else owners.astype(np.int32)[self._rows]

    def search(self, queries: Array, count: int = 1, owners: Integers | None = None) -> tuple[Integers, Integers]:
        """For each query, up to 8 rows and their products, the largest first. A product of 0 means no row.

        A query never finds a vector that has its own owner.
        """
        queries = np.ascontiguousarray(queries, np.int16)
        lists = self._centres.search(queries)[0][:, 0] if self._centres else np.zeros(len(queries), np.int64)
        sizes = np.bincount(lists, minlength=len(self._starts) - 1)
        order = np.argsort(lists.astype(np.min_scalar_type(len(sizes))), kind="stable").astype(np.int64, copy=False)
        runs, codes = np.concatenate([[0], np.cumsum(sizes)]), np.empty((len(queries), _LANES), np.int32)
        skipped = np.full(len(queries), _NOBODY, np.int32) if owners is None else owners.astype(np.int32)
        native.kernel("nearest")(
            *map(address_of, (queries, skipped, order, runs)),
            len(sizes),
            *map(address_of, (self._blocks, self._owners, self._starts, codes)),
        )
        if count == 1:
            best = np.take_along_axis(codes, codes.argmax(axis=1)[:, np.newaxis], axis=1)
        else:
            best = np.sort(codes, axis=1)[:, : -count - 1 : -1]
        slots = self._starts[lists, np.newaxis] * _BLOCK + (best & ((1 << _SLOT_BITS) - 1))
        return np.maximum(self._rows[slots], 0), best >> _SLOT_BITS

    def _assigned(self, vectors: Array, count: int) -> Integers:
        tasks = (partial(self.search, part, count) for part in in_parts(vectors, _VECTORS_IN_A_TASK))
        return np.concatenate([rows for rows, _ in in_parallel(tasks)])


def _k_means(vectors: Array, count: int) -> Array:
    centres: Array = vectors[np.argsort(keys_for(np.arange(len(vectors)), key("audit", "centres")))[:count]]
    for _ in range(_ROUNDS):
        nearest = VectorIndex(centres)._assigned(vectors, 1)[:, 0]
        centres = quantised(np.stack([np.bincount(nearest, column, count) for column in vectors.T], axis=1))
    return centres
