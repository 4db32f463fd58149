"""Scenes whose images were shrunk, wholly or in part."""

import json

import numpy as np
import pytest

from imfeed import DataError, nerf

from image_files import encoded
from support import write


def write_views(folder, count, shape, level):
    for number in range(count):
        write(folder / f"{number}.png", encoded(np.full((*shape, 3), level, np.uint8)))


def write_cameras(folder, layout, height=32, width=48):
    if layout == "llff":
        pose = np.column_stack([np.eye(3), np.zeros(3), (height, width, 40)])
        np.save(folder / "poses_bounds.npy", [[*pose.ravel(), 1, 5]] * 3)
    else:
        frames = [{"file_path": f"images/{at}.png", "transform_matrix": np.eye(4).tolist()} for at in range(3)]
        (folder / "transforms.json").write_text(json.dumps({"fl_x": 40, "h": height, "w": width, "frames": frames}))


@pytest.mark.parametrize("layout", ["llff", "json"])
def test_the_smallest_complete_copy_is_read(tmp_path, layout):
    write_cameras(tmp_path, layout)
    write_views(tmp_path / "images", 3, (32, 48), 1)
    write_views(tmp_path / "images_2", 3, (16, 24), 2)
    write_views(tmp_path / "images_4", 2, (8, 12), 4)
    scene = nerf.load(tmp_path, "train", downscale=4, held_out=[])
    assert (scene.images.shape, scene.focal) == ((3, 8, 12, 3), 10)
    np.testing.assert_array_equal(
        scene.images, nerf.load(tmp_path, "train", downscale=2, held_out=[]).images[:, :8, :12]
    )
    write_views(tmp_path / "images_4", 3, (8, 12), 4)
    assert nerf.load(tmp_path, "train", downscale=4).images.min() > scene.images.max()


@pytest.mark.parametrize("layout", ["llff", "json"])
def test_intrinsics_follow_images_that_are_smaller_than_their_camera(tmp_path, layout):
    write_cameras(tmp_path, layout, 33, 47)
    write_views(tmp_path / "images", 3, (8, 12), 1)
    for downscale, expected in ((1, (12, 10)), (4, (12, 10)), (8, (6, 5))):
        scene = nerf.load(tmp_path, "train", downscale=downscale)
        assert (scene.width, scene.focal) == expected
    with pytest.raises(DataError, match="multiple of 4"):
        nerf.load(tmp_path, "train", downscale=2)
    write_views(tmp_path / "images", 3, (8, 8), 1)
    with pytest.raises(DataError, match="its camera is for one 33 high"):
        nerf.load(tmp_path, "train")
