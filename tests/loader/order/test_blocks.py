import itertools
import json

import numpy as np
import pytest

import imfeed
from imfeed import nerf
from imfeed import transforms as T
from imfeed.loader.order.shuffle import Blocks, block_positions

import scenes
from support import assert_same_batches, everything, numbered

WINDOW = 64 * 256


def ids_of(dataset, batch_size=5000, **options):
    return everything(imfeed.Loader(dataset, batch_size, shuffle="blocks", fields="id", **options), "id")


def test_the_order_is_the_same_in_every_release():
    for size, seed, epoch, blocks, expected in [
        (10, 0, 0, imfeed.Loader._blocks, [8, 3, 0, 7, 4]),
        (50_000, 0, 0, imfeed.Loader._blocks, [38892, 49903, 30051, 26829, 36629]),
        (1_281_167, 3, 7, imfeed.Loader._blocks, [483611, 735917, 537582, 340294, 685701]),
        (64_000_000, 1, 2, nerf.RayLoader._blocks, [49661127, 2813700, 35366154, 1370876, 44652804]),
    ]:
        assert block_positions(np.array([0, 1, 2, size // 2, size - 1]), size, seed, epoch, blocks).tolist() == expected
    assert ids_of(numbered(50_000, size=1))[:3].tolist() == [38892, 49903, 30051]


def test_every_size_gives_a_bijection():
    for size in range(1, 80):
        assert sorted(block_positions(np.arange(size), size, 0, size, Blocks(4, 3))) == list(range(size))


def test_any_place_of_a_huge_epoch_needs_no_table():
    size = 10**13 + 7
    positions = block_positions(np.arange(size - 999, size), size, 0, 0, Blocks(64, 256))
    assert len(np.unique(positions)) == 999
    assert 0 <= positions.min() < positions.max() < size


@pytest.mark.parametrize("held_out", [None, 20_000])
def test_a_window_is_a_few_runs_of_the_files_well_mixed(held_out):
    data = numbered(200_000, size=1)
    data = data if held_out is None else data.split(held_out)[0]
    ids, stored = ids_of(data), np.sort(data.labels)
    np.testing.assert_array_equal(np.sort(ids), stored)
    for start in range(0, 5 * WINDOW, WINDOW):
        window = np.searchsorted(stored, ids[start : start + WINDOW])
        assert 200 < np.count_nonzero(np.diff(np.sort(window)) > 1) <= 256
        assert np.histogram(window, 8, (0, len(data)))[0].min() > WINDOW / 24
        assert len(np.unique(window[:128] // 64)) > 90


def test_the_order_follows_seed_and_epoch_and_nothing_else():
    data = numbered(40_000, size=1).split(1000)[0]
    loader = imfeed.Loader(data, 1000, shuffle="blocks", fields="id")
    first, second = everything(loader, "id"), everything(loader, "id")
    np.testing.assert_array_equal(first, ids_of(data, 777, threads=0))
    parts = [ids_of(data, 500, rank=rank, world_size=2).reshape(-1, 500) for rank in range(2)]
    np.testing.assert_array_equal(first, np.hstack(parts).ravel())
    for one, other in itertools.combinations((first, second, ids_of(data, seed=1)), 2):
        assert np.mean(one == other) < 0.01
    assert "blocks of 64" in loader.explain()


def test_samples_keep_their_draws_and_repeated_ones_get_their_own():
    data = numbered(30, size=12).subset([*range(29, -1, -1), 3, 3])
    seen = [
        sorted(map(bytes, everything(imfeed.Loader(data, 8, shuffle=shuffle, transforms=[T.RandomCrop(4)]))))
        for shuffle in (False, "blocks")
    ]
    assert seen[0] == seen[1]
    assert len(set(seen[1])) == 32


def test_rays_come_in_blocks_and_resume(tmp_path, monkeypatch):
    scenes.write_blender(tmp_path)
    monkeypatch.setattr(nerf.RayLoader, "_blocks", Blocks(4, 5))
    loader, resumed = (
        nerf.RayLoader(nerf.load(tmp_path, "train"), 20, shuffle="blocks", fields=("colors", "id")) for _ in range(2)
    )
    stream = iter(loader)
    first = next(stream)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    rest = list(stream)
    assert_same_batches(resumed, rest)
    assert sorted(everything([first, *rest], "id")) == list(range(3 * scenes.HEIGHT * scenes.WIDTH))
    assert np.count_nonzero(np.diff(np.sort(first.id)) > 1) <= 5
    np.testing.assert_array_equal(first.colors, loader.scene.images.reshape(-1, 3)[first.id])


def test_what_blocks_cannot_do_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'blocks'"):
        imfeed.Loader(numbered(4), shuffle="block")
    with pytest.raises(ValueError, match="Choose one"):
        imfeed.Loader(numbered(4), shuffle="blocks", weights="balanced")
