import doctest
import pickle

import numpy as np
import pytest

from imfeed import nerf
from imfeed.nerf import points as point_functions

import scenes
from scenes import FOCAL, HEIGHT, WIDTH
from support import extra, noise, run_python


@pytest.fixture
def scene(tmp_path):
    scenes.write_blender(tmp_path)
    return nerf.load(tmp_path, "train")


@pytest.fixture
def torch():
    return extra("torch")


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_rays_follow_the_pinhole_formula(scene, shift, normalize):
    pose = scenes.poses(3)[1]
    expected = np.empty((HEIGHT, WIDTH, 3))
    for row, column in np.ndindex(HEIGHT, WIDTH):
        direction = pose[:3, :3] @ [(column + shift - WIDTH / 2) / FOCAL, -(row + shift - HEIGHT / 2) / FOCAL, -1]
        expected[row, column] = direction / (np.linalg.norm(direction) if normalize else 1)
    options = {"pixel_centers": bool(shift), "normalize": normalize}
    for origins, directions in (
        scene.rays(1, **options),
        nerf.rays(HEIGHT, WIDTH, scene.focal, scene.poses[1], **options),
        nerf.rays(HEIGHT, WIDTH, scene.intrinsics[1], scene.poses[1, :3], **options),
        [part[1] for part in nerf.rays(HEIGHT, WIDTH, scene.focal, scene.poses, **options)],
    ):
        assert origins.dtype == directions.dtype == np.float32
        assert origins.flags.writeable
        np.testing.assert_allclose(directions, expected, atol=1e-6)
        np.testing.assert_allclose(origins, np.broadcast_to(pose[:3, 3], expected.shape), atol=1e-6)


def test_the_two_conventions_and_a_scene_at_half_size(tmp_path):
    scenes.write_npz(tmp_path / "s.npz", 1, images=noise(1, 4, 4, 3), poses=[np.eye(4)], focal=2)
    half = nerf.load(tmp_path / "s.npz", "train", downscale=2)
    assert (half.height, half.width, half.focal) == (2, 2, 1)
    assert half.rays(0)[1].tolist() == [[[-1, 1, -1], [0, 1, -1]], [[-1, 0, -1], [0, 0, -1]]]
    assert half.rays(0, pixel_centers=True)[1].mean(axis=(0, 1)).tolist() == [0, 0, -1]


def test_rays_take_a_whole_row_of_intrinsics():
    pose = scenes.poses(1)[0]
    columns, rows, _ = scenes.projected(sum(nerf.rays(5, 7, (9, 11, 2.5, 3.25), pose)), pose, 9, 11, 2.5, 3.25)
    np.testing.assert_allclose([rows, columns], np.indices((5, 7)), atol=1e-9)


def test_a_view_is_whole_and_the_callers_own(scene, torch):
    view, images, poses = scene.view(-1), scene.images, scene.poses
    assert view[2:] == (HEIGHT, WIDTH, pytest.approx(FOCAL), 2, 6)
    for array in (view.image, view.pose, scene.poses, *scene.rays(2)):
        array[...] = 0
    again = pickle.loads(pickle.dumps(scene)).view(2, to="torch", device="cpu")
    assert torch.equal(again.image, torch.from_numpy(images[2]))
    assert torch.equal(again.pose, torch.from_numpy(poses[2]))
    assert {part.device.type for part in (*scene.view(0, to="torch", device="meta")[:2],)} == {"meta"}
    assert torch.equal(scene.rays(0, to="torch")[1], torch.from_numpy(scene.rays(0)[1]))
    with pytest.raises(IndexError, match="no view 3"):
        scene.rays(3)
    with pytest.raises(ValueError, match="torch"):
        scene.view(0, device="cuda")


def test_even_depths_include_both_ends(scene):
    origins, directions = scene.rays(0)
    points, depths = nerf.sample_along(origins, directions, 2, 6, 5)
    assert (points.dtype, depths.dtype, depths.shape) == (np.float32, np.float32, (HEIGHT, WIDTH, 5))
    assert (depths == [2, 3, 4, 5, 6]).all()
    np.testing.assert_allclose(points[:, :, 3], origins + 5 * directions, atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_jittered_depths_fill_their_strata_independently(count):
    state = np.random.get_state()[1].copy()
    depths = nerf.sample_along(np.zeros((4000, 3), np.float32), np.ones(3, np.float32), 2, 6, count, step=0)[1]
    even = np.linspace(2, 6, count)
    edges = np.array([2, *(even[1:] + even[:-1]) / 2, 6])
    shares = (depths - edges[:-1]) / np.diff(edges)
    assert 0 <= shares.min() < shares.max() <= 1
    np.testing.assert_allclose(np.sort(shares, axis=0).T, np.tile(np.linspace(0, 1, 4000), (count, 1)), atol=0.04)
    np.testing.assert_allclose(np.corrcoef(shares.T), np.eye(count).squeeze(), atol=0.06)
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_jitter_is_pinned_and_keyed_on_step_and_seed():
    def depths(**keys):
        return nerf.sample_along(np.zeros((2, 3)), np.ones((2, 3)), 0, 1, 3, **keys)[1]

    assert (depths(step=7, seed=1) * 2**26).tolist() == [[10367663, 27493344, 66362708], [4238866, 23635396, 53268552]]
    assert len({depths(step=step, seed=seed).tobytes() for step in (0, 1) for seed in (0, 1)}) == 4


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_each_ray_may_have_bounds_of_its_own(shape):
    near = np.reshape([0, 1, 2], shape)
    depths = nerf.sample_along(np.zeros((3, 3)), np.ones((3, 3)), near, 4, 3)[1]
    assert depths.tolist() == [[0, 2, 4], [1, 2.5, 4], [2, 3, 4]]


def test_positional_encoding_has_the_original_order():
    x = np.random.default_rng(0).normal(size=(4, 5, 3))

    def waves(*frequencies):
        return np.concatenate([wave(f * x) for f in frequencies for wave in (np.sin, np.cos)], axis=-1)

    np.testing.assert_allclose(nerf.positional_encoding(x, 3), np.dstack([x, waves(1, 2, 4)]))
    np.testing.assert_allclose(
        nerf.positional_encoding(x, 3, include_input=False, log_sampling=False), waves(1, 2.5, 4)
    )
    np.testing.assert_array_equal(nerf.positional_encoding(x, 0), x)
    assert nerf.positional_encoding(x[:0].astype(np.float32), 10).shape == (0, 5, 63)
    assert nerf.positional_encoding([1, 2], 1).dtype == np.float32


def test_chunks_are_views(torch):
    values = np.arange(20).reshape(10, 2)
    for parts in (nerf.chunks(values, 4), nerf.chunks(torch.from_numpy(values), 4)):
        assert [len(part) for part in parts] == [4, 4, 2]
        assert all(np.shares_memory(np.asarray(part), values) for part in parts)
        np.testing.assert_array_equal(np.concatenate([np.asarray(part) for part in parts]), values)
    assert nerf.chunks(values[:0]) == nerf.chunks(torch.empty(0)) == []


def encoded(pose, focal, far):
    origins, directions = nerf.rays(2, 3, focal, pose, normalize=True)
    return nerf.chunks(nerf.positional_encoding(nerf.sample_along(origins, directions, 2, far, 3, step=1)[0], 2), 1)[1]


def test_tensors_give_what_arrays_give_and_keep_their_gradient(torch):
    arrays = scenes.poses(1)[0], np.array(3.0), np.full((2, 3), 6.0)
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    np.testing.assert_allclose(encoded(*tensors).detach().numpy(), encoded(*arrays), atol=1e-12)
    assert torch.autograd.gradcheck(encoded, tensors, fast_mode=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_keep_their_device_and_type(torch, dtype):
    result = encoded(torch.eye(4, dtype=getattr(torch, dtype), device="meta"), 3.0, 6)
    assert (result.device.type, result.dtype, result.shape) == ("meta", getattr(torch, dtype), (1, 3, 3, 15))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nerf.rays(2, 2, None, np.eye(4)), r"scene\.intrinsics"),
        (lambda: nerf.rays(2, 2, 0, np.eye(4)), "above 0"),
        (lambda: nerf.rays(2, 2, np.eye(3), np.eye(4)), "fx, fy, cx and cy"),
        (lambda: nerf.rays(2, 2, 1, np.eye(3)), "3×4 or 4×4"),
        (lambda: nerf.sample_along(np.ones((4, 3)), np.ones((5, 3)), 2, 6, 8), "alike"),
        (lambda: nerf.sample_along(np.ones(3), np.ones(3), 6, 2, 8), "near must not be beyond far"),
        (lambda: nerf.sample_along(np.ones(3), np.ones(3), None, 2, 8), "near must be a number"),
        (lambda: nerf.sample_along(np.ones(3), np.ones(3), 2, np.inf, 8), "far must be finite"),
        (lambda: nerf.sample_along(np.ones((4, 3)), np.ones(3), np.ones(5), 6, 8), "one for each"),
        (lambda: nerf.sample_along(np.ones(3), np.ones(3), 2, 6, 0), "count must be at least 1"),
        (lambda: nerf.positional_encoding(1.0, 2), "axis of coordinates"),
        (lambda: nerf.chunks(np.ones(3), 0), "size must be at least 1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_docstring_examples():
    assert doctest.testmod(point_functions) == (0, 6)


def test_nerf_is_imported_at_its_first_use_and_brings_nothing_heavy():
    code = """
        import sys, imfeed
        print("imfeed.nerf" in sys.modules, imfeed.nerf.load.__name__, {"torch", "numba", "PIL"} & set(sys.modules))
    """
    assert run_python(code).strip() == "False load set()"


def test_chunks_refuses_a_pair_of_arrays_which_it_would_leave_whole():
    with pytest.raises(TypeError, match=r"zip\(chunks"):
        nerf.chunks(nerf.rays(4, 4, 2.0, np.eye(4)), 2)
