import numpy as np
import pytest

from imfeed.tools.audit.vector_index import VectorIndex, quantised


def vectors(count, seed=0):
    return quantised(np.random.default_rng(seed).normal(size=(count, 64)))


@pytest.mark.parametrize(("count", "queries"), [(2, 1), (16, 4), (17, 7), (1000, 50)])
def test_a_small_index_is_exact_and_skips_the_owner(count, queries):
    stored, asked = vectors(count), vectors(queries, 1)
    asked[0] = stored[0]
    products = asked.astype(int) @ stored.astype(int).T
    np.fill_diagonal(products, 0)
    rows, found = VectorIndex(stored).search(asked, owners=np.arange(queries))
    assert found[:, 0].tolist() == products.max(axis=1).tolist()
    assert (products[np.arange(queries), rows[:, 0]] == found[:, 0])[found[:, 0] > 0].all()


def test_a_large_index_finds_most_disturbed_vectors():
    stored = vectors(20_000)
    rows, _ = VectorIndex(stored).search(quantised(stored + 0.3 * vectors(20_000, 1)))
    assert (rows[:, 0] == np.arange(20_000)).mean() > 0.9


def test_a_crowd_of_equal_vectors_leaves_the_others_findable():
    stored = vectors(20_000)
    stored[100:] = stored[100]
    rows, products = VectorIndex(stored).search(stored[:101])
    assert (rows[:100, 0] == np.arange(100)).all()
    assert products[100, 0] == (stored[100].astype(int) ** 2).sum()
