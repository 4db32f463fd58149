import json

import numpy as np
import pytest
from PIL import Image

from imfeed import nerf

import scenes
from commands import run
from support import real


def test_info_describes_every_split():
    folder = real("nerf/lego-blender")
    report = json.loads(run("info", folder, "--json").output)
    test, images = report["splits"]["test"], nerf.load(folder, "test").images.astype(np.float64)
    assert (report["format"], list(report["splits"])) == ("blender", ["train", "test"])
    assert [test[key] for key in ("count", "shape", "near", "far", "alpha")] == [4, [200, 200, 3], 2, 6, True]
    np.testing.assert_allclose([test["mean"], test["std"]], [images.mean(axis=(0, 1, 2)), images.std(axis=(0, 1, 2))])


def test_info_takes_the_largest_images_that_are_there():
    output = run("info", real("nerf/llff"), "--split", "test").output
    assert "test: 2 views of 160×90 at downscale=8, 28,800 rays" in output
    assert "138.14" in output
    assert "train" not in output


def test_info_reports_a_broken_split_after_the_valid_ones(tmp_path):
    for split in ("train", "test"):
        scenes.write_blender(tmp_path, split)
    (tmp_path / "test/r_1.png").unlink()
    result = run("info", tmp_path)
    assert result.exit_code == 1
    assert "train: 3 views" in result.output
    assert "frame 1 (test/r_1)" in result.output


@pytest.mark.parametrize("count", [1, 10])
def test_show_draws_the_views_and_the_cameras_of_every_split(tmp_path, count):
    scenes.write_nerfstudio(tmp_path, [{}] * count)
    for path in (tmp_path / "images").iterdir():
        scenes.save_image(path, np.full((scenes.HEIGHT, scenes.WIDTH, 3), (200, 10, 90), np.uint8))
    assert run("show", tmp_path, "-n", 4, "-o", tmp_path / "out.png").exit_code == 0
    with Image.open(tmp_path / "out.png") as image:
        pixels = np.array(image, int)
    assert (pixels == (200, 10, 90)).all(axis=2).sum() == min(count, 4) * 72 * 96
    blue, orange = (pixels[70:470, :, 2] - pixels[70:470, :, 0] > 100), (pixels[70:470] @ (1, 0, -1) > 100)
    assert all(panel.any() for panel in np.array_split(blue, 3, axis=1))
    assert orange.any() == (count == 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench"], "imfeed.nerf.load"),
        (["info", "--split=valid"], "no split 'valid'"),
        (["show", "--quantize"], "no use"),
    ],
)
def test_what_does_not_fit_a_scene_is_refused(arguments, message):
    result = run(*arguments, real("nerf/llff"))
    assert result.exit_code == 1
    assert message in result.output
