import itertools
import json
import pickle
import threading

import numpy as np
import pytest

from imfeed import nerf
from imfeed.nerf import RayLoader

import scenes
from support import assert_same_batches, everything, extra, noise, real

FIELDS = ("origins", "directions", "colors", "alpha", "view", "id")
RAYS = 3 * scenes.HEIGHT * scenes.WIDTH


@pytest.fixture
def scene(tmp_path):
    scenes.write_blender(tmp_path)
    return nerf.load(tmp_path, "train", background=(0.2, 0.4, 1))


def assert_is_every_pixel_once(scene, batch_size, **convention):
    loader = RayLoader(scene, batch_size, shuffle=True, fields=FIELDS, **convention)
    batches = list(loader)
    assert len(batches) == len(loader)
    origins, directions, colors, alpha, view, ids = map(np.concatenate, zip(*batches, strict=True))
    order = np.argsort(ids)
    np.testing.assert_array_equal(ids[order], np.arange(len(ids)))
    wholes = [(*scene.rays(i, **convention), scene.view(i).image) for i in range(len(scene))]
    for found, parts in zip((origins, directions, colors), zip(*wholes, strict=True), strict=True):
        np.testing.assert_array_equal(found[order], np.vstack([part.reshape(-1, 3) for part in parts]), strict=True)
    np.testing.assert_array_equal(view[order], np.repeat(range(len(scene)), [whole[0].size // 3 for whole in wholes]))
    return alpha[order]


@pytest.mark.parametrize("convention", [{}, {"pixel_centers": True, "normalize": True}])
def test_an_epoch_is_every_pixel_once_with_its_own_ray(scene, convention):
    np.testing.assert_array_equal(assert_is_every_pixel_once(scene, 50, **convention), scene.alpha.ravel())


@pytest.mark.parametrize("batch_size", [4096, 200_000])
def test_a_real_scene_over_many_windows(batch_size):
    assert_is_every_pixel_once(nerf.load(real("nerf/lego-blender"), "train"), batch_size)


def test_views_may_differ_in_size_channels_and_lens(tmp_path):
    tiny = {"w": 1, "h": 1}
    scenes.write_nerfstudio(tmp_path, [tiny, tiny, {"k1": 0.1}, tiny, {"w": 49, "h": 30}, tiny])
    scenes.save_image(tmp_path / "images/02.png", noise(scenes.HEIGHT, scenes.WIDTH, 4))
    alpha = assert_is_every_pixel_once(nerf.load(tmp_path, "train"), 64)
    np.testing.assert_allclose(alpha[2:194] * 255, noise(scenes.HEIGHT, scenes.WIDTH, 4)[..., 3].ravel(), atol=1e-4)
    assert (alpha[194:] == 1).all()


def test_without_shuffle_pixels_come_in_order(scene):
    assert next(iter(RayLoader(scene)))._fields == ("origins", "directions", "colors")
    np.testing.assert_array_equal(everything(RayLoader(scene, 100), "colors"), scene.images.reshape(-1, 3))


def test_the_order_is_pinned_and_differs_by_epoch_and_seed(scene):
    loader = RayLoader(scene, 8, shuffle=True, seed=3, fields="id")
    assert [next(iter(loader)).id.tolist() for _ in range(2)] == [
        [463, 244, 471, 436, 218, 504, 558, 172],
        [442, 379, 342, 543, 295, 90, 444, 335],
    ]
    assert (
        RayLoader(scene, 8, shuffle=True, seed=4, fields="id").batch(0, 0).id.tolist() != loader.batch(1, 0).id.tolist()
    )


@pytest.mark.parametrize(("batch_size", "threads"), [(1, 0), (7, 3), (10_000, 1)])
def test_batch_size_and_threads_do_not_change_the_stream(scene, batch_size, threads):
    expected = everything(RayLoader(scene, 64, shuffle=True), "directions")
    found = everything(RayLoader(scene, batch_size, shuffle=True, threads=threads), "directions")
    np.testing.assert_array_equal(found, expected)


def test_ranks_share_each_global_batch_and_padding_is_masked(scene):
    options = {"shuffle": True, "fields": ("id", "mask"), "pad_last": True}
    ranks = [RayLoader(scene, 25, rank=rank, world_size=4, **options) for rank in range(4)]
    steps = list(zip(*ranks, strict=True))
    assert {batch.id.shape for step in steps for batch in step} == {(25,)}
    joined = np.concatenate([batch.id[batch.mask] for step in steps for batch in step])
    np.testing.assert_array_equal(joined, everything(RayLoader(scene, 100, shuffle=True, fields="id"), "id"))
    assert len(everything(RayLoader(scene, 100, drop_last=True), "colors")) == RAYS // 100 * 100


@pytest.mark.parametrize("taken", [0, 2, 6])
def test_resuming_continues_the_stream(scene, taken):
    first, second = (RayLoader(scene, 100, shuffle=True, seed=seed) for seed in (5, 0))
    stream = first.forever()
    for _ in range(taken):
        next(stream)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    second = pickle.loads(pickle.dumps(second))
    assert_same_batches(itertools.islice(stream, 9), itertools.islice(second.forever(), 9))


def test_a_state_is_refused_on_another_scene(scene, tmp_path):
    scenes.write_blender(tmp_path, "test", seed=1)
    with pytest.raises(ValueError, match="other data"):
        RayLoader(nerf.load(tmp_path, "test")).load_state_dict(RayLoader(scene).state_dict())


def test_kept_batches_stay_as_they_were_and_writing_harms_nothing(scene):
    torch = extra("torch")
    loader = RayLoader(scene, RAYS, shuffle=True, to="torch")
    kept = [batch.colors for batch in itertools.islice(loader.forever(), 30)]
    for epoch, colors in enumerate(kept):
        assert torch.equal(colors, torch.from_numpy(RayLoader(scene, RAYS, shuffle=True).batch(epoch, 0).colors))
        colors.zero_()


def test_breaking_out_leaves_no_thread(scene):
    before, loader = threading.active_count(), RayLoader(scene, 4, shuffle=True, threads=2)
    for _ in range(20):
        next(iter(loader))
    assert threading.active_count() == before


def test_bad_arguments(scene, tmp_path):
    with pytest.raises(TypeError, match=r"scenes\['train'\]"):
        RayLoader(nerf.load(tmp_path))
    with pytest.raises(ValueError, match="Did you mean 'colors'"):
        RayLoader(scene, fields=("colours",))
    with pytest.raises(ValueError, match="mask"):
        RayLoader(scene, pad_last=True)
