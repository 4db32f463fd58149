import json

import numpy as np
import pytest
from PIL import Image

from imfeed import nerf

import scenes
from scenes import FOCAL, HEIGHT, WIDTH, assert_projects_back
from support import noise, real

CENTRED = (FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2)


def levels(scene):
    return np.rint(scene.images * 255).astype(np.uint8)


def numbers(splits):
    return {name: [int(view.removeprefix("images/")[:2]) for view in scene.names] for name, scene in splits.items()}


def test_tiny_lego_has_the_usual_splits():
    splits = nerf.load(real("nerf/tiny_lego.npz"))
    with np.load(real("nerf/tiny_lego.npz")) as file:
        images, poses, focal = file["images"], file["poses"], float(file["focal"])
    assert list(splits) == ["train", "valid", "test"]
    for name, views in {"train": range(100), "val": [100, 102, 103, 104, 105], "test": [101]}.items():
        scene = splits[name]
        np.testing.assert_array_equal(scene.images, images[views], strict=True)
        np.testing.assert_array_equal(scene.poses, poses[views], strict=True)
        assert (scene.height, scene.width, scene.focal, scene.near, scene.far) == (100, 100, focal, 2, 6)
    assert_projects_back(splits["test"], 0, poses[101], focal, focal, 50, 50)


@pytest.mark.parametrize(
    ("count", "expected"),
    [(1, {"train": [0]}), (2, {"train": [0], "test": [1]}), (5, {"train": [0, 1, 2], "valid": [3], "test": [4]})],
)
def test_a_short_npz_holds_out_its_last_views(tmp_path, count, expected):
    scenes.write_npz(tmp_path / "few.npz", count)
    assert numbers(nerf.load(tmp_path)) == expected


@pytest.mark.parametrize("white", [1, 255])
def test_floats_are_rounded_to_eight_bits_with_one_white_for_all_views(tmp_path, white):
    images = np.random.default_rng(0).random((5, HEIGHT, WIDTH, 3))
    images[1] /= 300
    scenes.write_npz(tmp_path / "s.npz", images=images * white)
    np.testing.assert_array_equal(levels(nerf.load(tmp_path / "s.npz", "train")), np.rint(images[:3] * 255))


def test_an_npz_may_hold_grey_bytes_short_poses_and_a_focal_for_each_view(tmp_path):
    images, poses = noise(5, HEIGHT, WIDTH), scenes.poses(5)
    scenes.write_npz(tmp_path / "s.npz", images=images, poses=poses[:, :3], focal=np.arange(20, 25))
    scene = nerf.load(tmp_path / "s.npz", "train")
    np.testing.assert_array_equal(levels(scene), np.stack([images[:3]] * 3, axis=-1))
    np.testing.assert_allclose(scene.poses, poses[:3], atol=1e-6)
    assert (scene.focal, scene.view(2).focal) == (None, 22)
    assert_projects_back(scene, 2, poses[2], 22, 22, WIDTH / 2, HEIGHT / 2)


@pytest.mark.parametrize("split", ["train", "test"])
def test_real_blender_scene_is_composited_on_white_in_the_files_order(split):
    folder = real("nerf/lego-blender")
    described = json.loads((folder / f"transforms_{split}.json").read_text())
    stored = np.array([Image.open(folder / f"{frame['file_path']}.png") for frame in described["frames"]]) / 255
    scene, focal = nerf.load(folder, split), 100 / np.tan(described["camera_angle_x"] / 2)
    np.testing.assert_allclose(scene.images, stored[..., :3] * stored[..., 3:] + 1 - stored[..., 3:], atol=1e-6)
    np.testing.assert_allclose(scene.alpha, stored[..., 3], atol=1e-6)
    assert (scene.focal, scene.near, scene.far) == (pytest.approx(focal), 2, 6)
    assert_projects_back(scene, -1, np.array(described["frames"][-1]["transform_matrix"]), focal, focal, 100, 100)


@pytest.mark.parametrize(
    ("background", "behind"), [("white", (1, 1, 1)), ("black", (0, 0, 0)), (0.5, [0.5] * 3), ((0, 1, 0.2), (0, 1, 0.2))]
)
def test_alpha_is_composited_on_the_chosen_colour_and_stays_available(tmp_path, background, behind):
    scenes.write_blender(tmp_path, "val", 1)
    scenes.save_image(tmp_path / "val/r_0.png", np.array([[[255, 0, 51, alpha] for alpha in (0, 128, 255)]], np.uint8))
    scene, alpha = nerf.load(tmp_path, "valid", background=background), np.array([[0], [128 / 255], [1]])
    np.testing.assert_allclose(scene.images[0, 0], alpha * (1, 0, 0.2) + (1 - alpha) * behind, atol=1e-6)
    np.testing.assert_allclose(scene.alpha[0, 0], alpha[:, 0], atol=1e-6)


def test_one_blender_file_gives_its_split_alone():
    assert list(nerf.load(real("nerf/lego-one-view"))) == ["train", "valid"]
    assert list(nerf.load(real("nerf/lego-one-view/transforms_val.json"))) == ["valid"]


def test_nerfstudio_frames_have_cameras_and_sizes_of_their_own(tmp_path):
    distortion = {"k1": -0.2, "k2": 0.05, "k3": 0.02, "k4": -0.01, "p1": 0.01, "p2": -0.02}
    own = {"fl_x": 25, "fl_y": 23, "cx": 4.2, "cy": 8.1, "w": 9.0, "h": 15.0, "k1": 0.1}
    images = scenes.write_nerfstudio(tmp_path, [{}, own], cx=7.5, cy=6.25, camera_model="OPENCV", **distortion)
    scene, poses = nerf.load(tmp_path, "train"), scenes.poses(2)
    assert (scene.height, scene.width, scene.focal) == (None, None, None)
    assert scene.intrinsics.tolist() == [[FOCAL, FOCAL, 7.5, 6.25], [25, 23, 4.2, 8.1]]
    assert scene.distortion[0].tolist() == list(distortion.values())
    assert_projects_back(scene, 0, poses[0], FOCAL, FOCAL, 7.5, 6.25, **distortion)
    assert_projects_back(scene, 1, poses[1], 25, 23, 4.2, 8.1, **distortion | {"k1": 0.1})
    np.testing.assert_allclose(scene.view(1).image, images[1] / 255, atol=1e-6)
    with pytest.raises(ValueError, match=r"differ in size.*view\(i\)"):
        _ = scene.images


@pytest.mark.parametrize(
    ("keys", "focals"),
    [
        ({"x_fov": 90}, (8, 8)),
        ({"camera_angle_x": 1.0, "fl_y": 30}, (FOCAL, 30)),
        ({"fl_x": None, "camera_angle_x": np.pi / 2, "camera_angle_y": np.pi / 2}, (8, 6)),
        ({"fl_x": None, "fl_y": "30.0"}, (30, 30)),
    ],
)
def test_instant_ngp_spellings_of_the_focal_length(tmp_path, keys, focals):
    scenes.write_nerfstudio(tmp_path, **keys)
    assert_projects_back(nerf.load(tmp_path, "train"), 1, scenes.poses(3)[1], *focals, WIDTH / 2, HEIGHT / 2)


def test_distortion_may_be_one_list(tmp_path):
    scenes.write_nerfstudio(tmp_path, distortion_params=[0.1, 0, 0, 0, 0, 0.02])
    assert_projects_back(nerf.load(tmp_path, "train"), 0, scenes.poses(3)[0], *CENTRED, k1=0.1, p2=0.02)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_may_have_comments_backslashes_and_frames_in_any_order(tmp_path, encoding):
    images, path = scenes.write_nerfstudio(tmp_path, note='é // "not" /* a comment'), tmp_path / "transforms.json"
    scenes.edit_json(path, lambda top: top["frames"].reverse())
    text = path.read_text().replace("images/", r".\\images\\").replace('"frames"', '/* "a"\r\n b */ "frames" // c\r\n')
    path.write_bytes(text.encode(encoding))
    np.testing.assert_array_equal(levels(nerf.load(tmp_path, "train")), images)


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({}, {"train": [*range(9), 10, 11, 12, 13, 14, 15, 16, 17, 19], "test": [9, 18]}),
        ({"test_filenames": ["./images/00.png"]}, {"train": list(range(1, 20)), "test": [0]}),
        (
            {"train_filenames": ["images/01.png"], "val_filenames": ["images/00.png"]},
            {"train": [1], "valid": [0], "extra": list(range(2, 20))},
        ),
    ],
)
def test_nerfstudio_splits(tmp_path, lists, expected):
    scenes.write_nerfstudio(tmp_path, [{}] * 20, **lists)
    assert numbers(nerf.load(tmp_path)) == expected


def test_nerfstudio_bounds_follow_the_cameras_and_are_the_same_in_every_split(tmp_path):
    scenes.write_nerfstudio(tmp_path, [{}] * 10)
    positions = scenes.poses(10)[:, :3, 3]
    reach = np.linalg.norm(positions - positions.mean(axis=0), axis=1).max()
    bounds = [(scene.near, scene.far) for scene in nerf.load(tmp_path).values()]
    np.testing.assert_allclose(bounds, [(0.05 * reach, 4 * reach)] * 2, rtol=1e-5)


def test_exif_orientation_is_not_applied_since_poses_refer_to_stored_pixels(tmp_path):
    scenes.write_nerfstudio(tmp_path, [{"file_path": "phone.jpg"}])
    exif = Image.Exif()
    exif[0x0112] = 6
    scenes.save_image(tmp_path / "phone.jpg", noise(HEIGHT, WIDTH, 3), exif=exif)
    with Image.open(tmp_path / "phone.jpg") as stored:
        np.testing.assert_allclose(levels(nerf.load(tmp_path, "train"))[0], np.array(stored, int), atol=2)


def test_llff_axes_bounds_and_every_eighth_view(tmp_path):
    images = scenes.write_llff(tmp_path, 10)
    (tmp_path / "images/._00.png").write_bytes(b"junk")
    (tmp_path / "images/notes.txt").write_bytes(b"junk")
    splits = nerf.load(tmp_path)
    assert numbers(splits) == {"train": [1, 2, 3, 4, 5, 6, 7, 9], "test": [0, 8]}
    np.testing.assert_array_equal(levels(splits["test"]), images[[0, 8]])
    assert {(scene.near, scene.far) for scene in splits.values()} == {(0.9 * 2, 29)}
    assert_projects_back(splits["test"], 1, scenes.poses(10)[8], *CENTRED)


@pytest.mark.parametrize("downscale", [8, 16])
def test_real_llff_counts_downscale_from_full_resolution(downscale):
    folder = real("nerf/llff")
    scene, row = nerf.load(folder, "test", downscale=downscale), np.load(folder / "poses_bounds.npy")[8]
    down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
    assert (scene.height, scene.width, scene.focal) == (height / downscale, width / downscale, focal / downscale)
    pose = np.stack([right, -down, back, position], axis=1)
    assert_projects_back(scene, 1, pose, *np.array([focal, focal, width / 2, height / 2]) / downscale)
    with Image.open(folder / "images_8/0008.jpg") as stored:
        np.testing.assert_allclose(levels(scene)[1], np.array(stored.reduce(downscale // 8), int), atol=2)


def test_real_llff_cameras_look_at_the_can_and_not_away():
    scene = nerf.load(real("nerf/llff"), "train", downscale=8)
    origins, axes = np.array([[part[80, 45] for part in scene.rays(i, normalize=True)] for i in range(14)]).swapaxes(
        0, 1
    )
    across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
    meeting = np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, origins))
    depths = ((meeting - origins) * axes).sum(axis=1)
    assert scene.near < depths.min() < depths.max() < scene.far


@pytest.mark.parametrize("write", [scenes.write_llff, scenes.write_nerfstudio])
def test_a_folder_of_smaller_copies_is_preferred_where_it_fits(tmp_path, write):
    images, small = write(tmp_path), noise(3, 2, 3, 3, seed=9)
    for number, image in enumerate(small):
        scenes.save_image(tmp_path / f"images_5/{number:02}.png", image)
    scene = nerf.load(tmp_path, "train", downscale=5, held_out=[])
    np.testing.assert_array_equal(levels(scene), small)
    assert scene.intrinsics[0].tolist() == [FOCAL / 5, FOCAL / 5, 1.5, 1]
    means = np.reshape(images, (3, 6, 2, 8, 2, 3)).mean(axis=(2, 4))
    np.testing.assert_allclose(levels(nerf.load(tmp_path, "train", downscale=2, held_out=[])), means, atol=0.5)


@pytest.mark.parametrize("downscale", [2, 3, 5, 7])
def test_a_shrunk_pixel_shows_what_lies_along_its_ray(tmp_path, downscale):
    """Red and green tell each pixel's column and row, so their means tell where a shrunk pixel came from."""
    scenes.write_nerfstudio(tmp_path, [{}], cx=7.0, cy=6.5, k1=0.1)
    rows, columns = np.indices((HEIGHT, WIDTH))
    scenes.save_image(tmp_path / "images/00.png", np.dstack([columns, rows, rows]).astype(np.uint8) * 10 + 5)
    scene = nerf.load(tmp_path, "train", downscale=downscale)
    assert (scene.height, scene.width, scene.focal) == (HEIGHT // downscale, WIDTH // downscale, FOCAL / downscale)
    seen = scenes.projected(sum(scene.rays(0, pixel_centers=True)), scenes.poses(1)[0], FOCAL, FOCAL, 7, 6.5, k1=0.1)
    np.testing.assert_allclose(levels(scene)[0, ..., :2] / 10, np.dstack(seen[:2]), atol=1e-3)


def test_shrinking_keeps_invisible_colours_out_of_the_edges(tmp_path):
    scenes.write_blender(tmp_path)
    full, half = (nerf.load(tmp_path, "train", downscale=factor, background=(0, 1, 0)) for factor in (1, 2))
    np.testing.assert_allclose(half.images, full.images.reshape(3, 6, 2, 8, 2, 3).mean(axis=(2, 4)), atol=1 / 255)
    np.testing.assert_allclose(half.alpha, full.alpha.reshape(3, 6, 2, 8, 2).mean(axis=(2, 4)), atol=0.51 / 255)


@pytest.mark.parametrize(
    ("held_out", "expected"),
    [
        ([1, -1], {"train": [0, 2, 3], "test": [1, 4]}),
        (np.array([2]), {"train": [0, 1, 3, 4], "test": [2]}),
        (slice(0, None, 2), {"train": [1, 3], "test": [0, 2, 4]}),
        ((), {"train": [0, 1, 2, 3, 4]}),
        ({"val": [0], "test": range(1, 3)}, {"train": [3, 4], "valid": [0], "test": [1, 2]}),
        ({"train": [3, 1], "test": [0]}, {"train": [3, 1], "test": [0], "extra": [2, 4]}),
    ],
)
def test_held_out_views_and_bounds_can_be_chosen(tmp_path, held_out, expected):
    scenes.write_llff(tmp_path, 5)
    splits = nerf.load(tmp_path, held_out=held_out, near=0.5, far=7)
    assert numbers(splits) == expected
    assert {(scene.near, scene.far) for scene in splits.values()} == {(0.5, 7)}


def test_blender_views_are_numbered_through_train_valid_and_test(tmp_path):
    for split in ("test", "train", "val"):
        scenes.write_blender(tmp_path, split, 2)
    assert nerf.load(tmp_path, "test", held_out=[0, 2, 5]).names == ("train/r_0", "val/r_0", "test/r_1")


@pytest.mark.parametrize(
    ("top", "own", "focals"),
    [
        ({"fl_y": FOCAL}, {"fl_x": 40}, (40, 40)),
        ({"fl_y": FOCAL}, {"camera_angle_x": np.pi / 2}, (8, 8)),
        ({"fl_x": None, "fl_y": 30}, {"fl_x": 40}, (40, 30)),
        ({}, {"fl_y": 30}, (FOCAL, 30)),
    ],
)
def test_a_frame_that_zooms_does_so_on_both_axes(tmp_path, top, own, focals):
    scenes.write_nerfstudio(tmp_path, [own], **top)
    assert_projects_back(nerf.load(tmp_path, "train"), 0, scenes.poses(1)[0], *focals, WIDTH / 2, HEIGHT / 2)


def test_a_frames_list_of_distortions_counts_before_the_files_keys(tmp_path):
    scenes.write_nerfstudio(tmp_path, [{"distortion_params": [0.1, 0, 0, 0, 0, 0]}, {}], k1=-0.2, p1=0.01)
    assert nerf.load(tmp_path, "train").distortion.tolist() == [[0.1, 0, 0, 0, 0, 0], [-0.2, 0, 0, 0, 0.01, 0]]


def test_smaller_copies_are_found_beside_the_innermost_folder_of_images(tmp_path):
    folder, small = tmp_path / "images/scene", noise(6, 8, 3, seed=9)
    scenes.write_nerfstudio(folder, [{"file_path": str(folder / "images/00.png")}])
    scenes.save_image(folder / "images_2/00.png", small)
    np.testing.assert_array_equal(levels(nerf.load(folder, "train", downscale=2))[0], small)
