import re
import shutil

import numpy as np
import pytest

import imfeed
from imfeed import DataError, nerf

import scenes
from support import noise, real

TRANSPOSED = scenes.poses(1)[0].T.tolist()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"file_path": "images/gone"}, r"gone\.png is missing"),
        ({"file_path": "images/a\0b.png"}, "is missing"),
        ({"file_path": 7}, "names no image"),
        ({"file_path": "transforms.json"}, "cannot be read. It is not a JPEG"),
        ({"transform_matrix": [[float("nan")] * 4] * 4}, "pose is not finite"),
        ({"transform_matrix": [[1e300] * 4] * 4}, "pose is not finite"),
        ({"transform_matrix": np.eye(3).tolist()}, r"shape \(3, 3\), not 3×4 or 4×4"),
        ({"transform_matrix": [[1, 2], [3]]}, "not a 3×4 or 4×4 matrix"),
        ({"transform_matrix": TRANSPOSED}, "Transpose it"),
        ({"transform_matrix": [[0] * 4] * 4}, "singular"),
        ({"transform_matrix": (2 * scenes.poses(1)[0]).tolist()}, "ends in the row 0 0 0 2"),
        ({"transform_matrix": (np.eye(4) + 1).tolist()}, "ends in the row 1 1 1 2"),
        ({"fl_x": 0}, "focal length fl_x is 0"),
        ({"fl_x": None, "camera_angle_x": 40}, r"camera_angle_x \(in radians\) is 40"),
        ({"cx": "middle"}, "cx is 'middle'"),
        ({"camera_model": "OPENCV_FISHEYE"}, "camera model is OPENCV_FISHEYE"),
        ({"camera_model": "EQUIRECTANGULAR"}, "camera model is EQUIRECTANGULAR"),
        ({"is_fisheye": True}, "camera model is OPENCV_FISHEYE"),
        ({"k1": -2}, "folds the image over"),
        ({"distortion_params": [1]}, "distortion_params"),
        ({"w": 32, "h": 24}, "12 high and 16 wide, but its camera is for one 24 high and 32 wide"),
        ({"w": 12, "h": 16}, "EXIF"),
    ],
)
def test_a_bad_frame_is_named_or_skipped(tmp_path, keys, cause):
    images = scenes.write_nerfstudio(tmp_path)
    scenes.edit_json(tmp_path / "transforms.json", lambda top: top["frames"][1].update(keys))
    named = rf"transforms\.json, frame 1\b.*{cause}"
    with pytest.raises(DataError, match=f'{named}.*on_error="skip"'):
        nerf.load(tmp_path, "train")
    with pytest.warns(imfeed.DataWarning, match=rf"Skipped 1 of 3 frames:\n.*{named}"):
        scene = nerf.load(tmp_path, "train", on_error="skip")
    (skipped,) = scene.skipped
    assert re.search(named, skipped)
    np.testing.assert_allclose(scene.images * 255, [images[0], images[2]], atol=1e-4)
    np.testing.assert_allclose(scene.poses, scenes.poses(3)[[0, 2]], atol=1e-6)


def test_no_focal_length(tmp_path):
    scenes.write_nerfstudio(tmp_path, fl_x=None)
    with pytest.raises(DataError, match=r"frame 0 \(images/00.png\): it has no focal length"):
        nerf.load(tmp_path, "train")
    with pytest.raises(DataError, match=r"None of the split's 3 frames can be read:\n.*no focal length"):
        nerf.load(tmp_path, "train", on_error="skip")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'/* a\nb */ {"frames": [', "not valid JSON.*line 2 column 18"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"\xe9": 1}', "not UTF-8"),
        (b"<html>", "HTML page"),
        (b"[]", "lists no frames"),
        (b'{"frames": []}', "lists no frames"),
        (b'{"frames": [3]}', "frame 0: it has no pose"),
    ],
    ids=range(8),
)
def test_a_broken_split_does_not_block_the_others(tmp_path, content, cause):
    scenes.write_blender(tmp_path)
    (tmp_path / "transforms_test.json").write_bytes(content)
    splits = nerf.load(tmp_path)
    assert len(splits["train"]) == 3
    with pytest.raises(DataError, match=f"transforms_test.json.*{cause}"):
        splits["test"]


def test_a_split_list_must_name_frames(tmp_path):
    scenes.write_nerfstudio(tmp_path, test_filenames=["images/9.png"])
    with pytest.raises(DataError, match=r"test_filenames lists 'images/9\.png'"):
        nerf.load(tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"focal": None}, "has no focal length"),
        ({"poses": None}, "has no camera poses"),
        ({"poses": scenes.poses(4)}, "5 images and 4 poses"),
        ({"focal": [1.0, 2.0]}, "5 images and 2 focal lengths"),
        ({"focal": np.nan}, "frame 0: its focal length is nan"),
        ({"poses": np.ones((5, 3, 5))}, r"frame 0: its pose has the shape \(3, 5\)"),
        ({"images": np.ones((5, 2, 2, 3)) * np.reshape([1, 1, np.nan, 1, 1], (5, 1, 1, 1))}, "frame 2: .*NaN"),
        ({"images": -np.ones((5, 2, 2, 3))}, "frame 0: .*0..1 or 0..255"),
        ({"images": np.ones((5, 12))}, "must be N×H×W"),
        ({"poses": np.array([None] * 5)}, "pickled"),
    ],
)
def test_bad_npz(tmp_path, changes, cause):
    scenes.write_npz(tmp_path / "s.npz", **changes)
    with pytest.raises(DataError, match=rf"s\.npz.*{cause}"):
        nerf.load(tmp_path / "s.npz", "train")


def test_an_npz_that_is_rewritten_before_a_split_is_read(tmp_path):
    scenes.write_npz(tmp_path / "s.npz", 50)
    splits = nerf.load(tmp_path / "s.npz")
    scenes.write_npz(tmp_path / "s.npz", 1)
    with pytest.raises(DataError, match="changed after it was opened"):
        splits["test"]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_llff_counts_that_disagree_cannot_be_skipped(tmp_path, on_error):
    scenes.write_llff(tmp_path)
    (tmp_path / "images/01.png").unlink()
    with pytest.raises(DataError, match=r"holds 3 poses, but .*images holds 2 images"):
        nerf.load(tmp_path, on_error=on_error)


def test_skipping_moves_no_view_to_another_split(tmp_path):
    scenes.write_llff(tmp_path, 10)
    rows = np.load(tmp_path / "poses_bounds.npy")
    rows[2, 3], rows[3, 16] = np.inf, np.nan
    np.save(tmp_path / "poses_bounds.npy", rows)
    splits = nerf.load(tmp_path, on_error="skip")
    with pytest.warns(imfeed.DataWarning, match=r"frame 2 .*not finite.*\n.*frame 3 .*bounds"):
        assert len(splits["train"]) == 6
    assert (splits["test"].names, splits["test"].far) == (("images/00.png", "images/08.png"), 29)


def test_a_strong_lens_that_folds_only_outside_the_image_is_not_refused(tmp_path):
    distortion = {"k1": 0.48605, "k2": -0.19811}
    scenes.write_nerfstudio(tmp_path, w=64, h=48, fl_x=25.015, **distortion)
    scene = nerf.load(tmp_path, "train")
    scenes.assert_projects_back(scene, 0, scene.poses[0], 25.015, 25.015, 32, 24, **distortion)


def test_llff_without_fitting_images_or_rows(tmp_path):
    with pytest.raises(DataError, match=r"only images_8\. Pass downscale=8"):
        nerf.load(real("nerf/llff"))
    scenes.write_llff(tmp_path)
    shutil.rmtree(tmp_path / "images")
    with pytest.raises(DataError, match="no folder images"):
        nerf.load(tmp_path)
    np.save(tmp_path / "poses_bounds.npy", np.ones((3, 15)))
    with pytest.raises(DataError, match=r"shape \(3, 15\), but LLFF has a row of 17"):
        nerf.load(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"split": "valid"}, ValueError, "no split 'valid'.*held_out="),
        ({"downscale": 0}, ValueError, "downscale must be at least 1"),
        ({"downscale": 0.5}, TypeError, "downscale must be a whole number"),
        ({"downscale": 13, "split": "train"}, DataError, "shrink to nothing"),
        ({"background": "whit"}, ValueError, "Did you mean 'white'"),
        ({"background": (255, 255, 255)}, ValueError, "within 0..1"),
        ({"background": (1, 1)}, ValueError, "one level or three"),
        ({"near": 30}, ValueError, "near must be less than far"),
        ({"held_out": 8}, TypeError, r"slice\(0, None, 8\)"),
        ({"held_out": [3]}, ValueError, "view 3, but the scene has 3"),
        ({"held_out": {"valid": [2], "test": [-1]}}, ValueError, "view 2 twice"),
        ({"on_error": "ignore"}, ValueError, "on_error must be one of"),
    ],
)
def test_bad_arguments(tmp_path, arguments, kind, message):
    scenes.write_llff(tmp_path)
    with pytest.raises(kind, match=message):
        nerf.load(tmp_path, **arguments)


def test_what_is_no_scene(tmp_path):
    with pytest.raises(FileNotFoundError, match="Did you mean 'tiny-nerf'"):
        nerf.load("tiny-nref", download=False)
    with pytest.raises(DataError, match=r"not a scene.*imfeed\.load"):
        nerf.load(tmp_path)
    scenes.write_llff(tmp_path / "fern")
    with pytest.raises(DataError, match="Choose a scene within it: fern"):
        nerf.load(tmp_path)


@pytest.mark.parametrize(
    "path", ["tiny_lego.npz", "lego-blender", "lego-blender/transforms_test.json", "llff", "llff/poses_bounds.npy"]
)
def test_imfeed_load_sends_scenes_to_nerf_load(path):
    with pytest.raises(DataError, match=r"is a NeRF scene.*imfeed\.nerf\.load"):
        imfeed.load(real(f"nerf/{path}"))


def test_imfeed_load_knows_the_name_and_the_single_json(tmp_path):
    scenes.write_nerfstudio(tmp_path)
    for source in (tmp_path, "tiny-nerf"):
        with pytest.raises(DataError, match=r"imfeed\.nerf\.load"):
            imfeed.load(source, download=False)


def test_imfeed_load_still_reads_what_only_resembles_a_scene(tmp_path):
    np.savez(tmp_path / "people.npz", images=noise(4, 6, 6, 3), poses=np.zeros((4, 34)))
    (tmp_path / "transforms.json").write_text('{"flip": true}')
    with pytest.warns(imfeed.DataWarning, match=r"without transforms\.json"):
        assert len(imfeed.load(tmp_path, "train")) == len(imfeed.load(tmp_path / "people.npz", "train")) == 4
    images = scenes.write_npz(tmp_path / "scene.npz")
    np.testing.assert_array_equal(imfeed.load(tmp_path / "scene.npz", "train", image_key="images").arrays()[0], images)


@pytest.mark.parametrize("highlight", [1.5, 3, 200, 1e6])
def test_a_highlight_above_one_does_not_turn_the_views_black(tmp_path, highlight):
    levels = noise(5, scenes.HEIGHT, scenes.WIDTH, 3)
    images = levels / 255
    images[1, 0, 0] = highlight
    scenes.write_npz(tmp_path / "s.npz", images=images)
    with pytest.raises(DataError, match=r"frame 1: its pixels run from .* on 0\.\.1\."):
        nerf.load(tmp_path, "train")
    np.testing.assert_allclose(nerf.load(tmp_path, "test").images * 255, levels[4:], atol=1e-4)


def test_dark_whole_levels_are_on_0_to_255(tmp_path):
    levels = noise(5, scenes.HEIGHT, scenes.WIDTH, 3) % 5
    scenes.write_npz(tmp_path / "s.npz", images=levels.astype(np.float32))
    np.testing.assert_allclose(nerf.load(tmp_path, "test").images * 255, levels[4:], atol=1e-4)


@pytest.mark.parametrize(
    "lens",
    [
        {"fl_x": 47.990805602115536, "k1": -0.21800826058256756, "k2": -0.024570237111390003, "k3": 0.0141468223925593},
        {"fl_x": 8, "k1": -0.6, "k2": 0.1},
    ],
)
def test_rays_from_beyond_a_fold_of_the_lens_are_refused(tmp_path, lens):
    scenes.write_nerfstudio(tmp_path, [{}], w=64, h=48, **lens)
    with pytest.raises(DataError, match="folds the image over"):
        nerf.load(tmp_path, "train")


def test_a_test_file_does_not_hide_the_single_json(tmp_path):
    scenes.write_nerfstudio(tmp_path)
    scenes.write_blender(tmp_path, "test")
    with pytest.raises(DataError, match=r"transforms_test\.json and transforms\.json"):
        nerf.load(tmp_path)
    assert len(nerf.load(tmp_path / "transforms.json", "train")) == 3
    scenes.write_blender(tmp_path, "train")
    assert list(nerf.load(tmp_path)) == ["train", "test"]


@pytest.mark.parametrize(("encoding", "pose_key"), [("utf-16", "transform_matrix"), ("utf-8", "pose")])
def test_imfeed_load_knows_odd_scenes_too(tmp_path, encoding, pose_key):
    scenes.write_nerfstudio(tmp_path)
    path = tmp_path / "transforms.json"
    path.write_bytes(path.read_text().replace("transform_matrix", pose_key).encode(encoding))
    with pytest.raises(DataError, match=r"imfeed\.nerf\.load"):
        imfeed.load(tmp_path)


@pytest.mark.parametrize("lens", [{"fl_x": 1e-320}, {"cx": 1e300}, {"fl_x": None, "camera_angle_x": 5e-324}])
def test_finite_numbers_that_give_infinite_rays_are_refused(tmp_path, lens):
    scenes.write_nerfstudio(tmp_path, **lens)
    with pytest.raises(DataError, match="rays that are not finite"):
        nerf.load(tmp_path, "train")


def test_a_path_too_long_for_the_system_is_missing(tmp_path):
    scenes.write_nerfstudio(tmp_path, [{"file_path": f"{'x' * 300}/images/1.png"}])
    with pytest.raises(DataError, match="is missing"):
        nerf.load(tmp_path, "train")
