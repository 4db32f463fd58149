"""The commands, configs and `Loader.show` on deep pixels."""

import json
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed import fields as F
from imfeed import transforms as T
from imfeed.loader.drawing import batch_image
from imfeed.tools.cli import show_command

from commands import run
from support import noise

RAMP = np.arange(32 * 32).reshape(32, 32)
BANDS = np.stack([np.rot90(RAMP, band) + 100 * band for band in range(6)], axis=-1).astype(np.uint16)
TILES = np.stack([BANDS] * 3)
NATIVE = "--bit-depth", "native", "--option", "layout=NHWC"


def deep(values, labels=None, **options):
    return imfeed.from_arrays(values, labels, bit_depth="native", layout="NHWC", **options)


@pytest.fixture
def cells(monkeypatch):
    """For each sample that was drawn, its images."""
    drawn, draw = [], show_command.draw_grid
    for module in (show_command, batch_image):
        monkeypatch.setattr(
            module, "draw_grid", lambda *parts: drawn.extend(tile.images for tile in parts[2]) or draw(*parts)
        )
    return drawn


def assert_stretched(cell, bands, image=BANDS):
    """Each colour follows its band from dark grey to white."""
    assert cell.dtype == np.uint8
    for plane, band in zip(np.moveaxis(cell, 2, 0), bands, strict=True):
        levels = image[..., band].astype(float)
        np.testing.assert_allclose(plane, ((levels - levels.min()) / np.ptp(levels) + 0.1) / 1.1 * 255, atol=3)


def test_info_gives_the_type_white_and_each_bands_range():
    np.save("a.npy", TILES)
    options = *NATIVE, "--white", 2000, "--bands", "-1,2"
    summary = json.loads(run("info", "a.npy", *options, "--json").stdout)["splits"]["train"]
    assert (summary["dtype"], summary["white"], summary["ranges"]) == ("uint16", 2000, [[500, 1523], [200, 1223]])
    rows = [line.split() for line in run("info", "a.npy", *options).stdout.splitlines()]
    assert ["1", "200", "1223", "0.35575", f"{RAMP.std() / 2000:.6g}"] in rows
    unread = run("info", "a.npy", *options, "--no-stats").stdout
    assert "2 bands of uint16, with white at 2000" in unread
    assert "1223" not in unread


def test_nan_is_refused_until_a_flag_says_what_it_becomes():
    np.save("a.npy", np.where(TILES == 7, np.nan, TILES).astype(np.float32))
    refused = run("info", "a.npy", *NATIVE)
    assert refused.exit_code == 1
    assert "NaN" in refused.output
    assert (
        json.loads(run("info", "a.npy", *NATIVE, "--nan", -5, "--json").stdout)["splits"]["train"]["ranges"][0][0] == -5
    )


@pytest.mark.parametrize("flag", [("--bands", "1-3"), ("--bit-depth", "16"), ("--show-bands", "red")])
def test_malformed_flags_are_named(flag):
    refused = run("show", "shapes", *flag)
    assert refused.exit_code == 2
    assert flag[0] in refused.output


@pytest.mark.parametrize(
    ("bands", "expected"), [(None, (3, 2, 1)), (5, (5,)), ([0, -1], (5, 0, 5)), (np.array([4, 0, 1]), (4, 0, 1))]
)
@pytest.mark.parametrize("transforms", [[], [T.Normalize([0.01] * 6, np.linspace(1, 2, 6))], [T.Standardize()]])
def test_a_loader_shows_the_chosen_bands_stretched(cells, bands, expected, transforms):
    imfeed.Loader(deep(TILES), 3, transforms=transforms).show(bands=bands)
    assert len(cells) == 3
    assert_stretched(cells[2][0], expected)


@pytest.mark.parametrize("bands", [6, -7, [0, 1, 2, 3], [], 0.5])
def test_bands_that_cannot_be_shown_are_refused(bands):
    with pytest.raises((ValueError, TypeError), match="bands to show"):
        imfeed.Loader(deep(TILES), 3).show(bands=bands)


def test_one_stretch_serves_the_batch_and_outliers_do_not_flatten_it(cells):
    images = np.stack([RAMP, RAMP + 1024])[..., None].astype(np.float32)
    images[0, :4], images[1, 9, 9] = -9999, 1e9  # missing data, and a hot pixel
    imfeed.Loader(deep(images), 2).show()
    assert 120 < cells[0][0].max() < 150
    assert 120 < cells[1][0].min() < 150


def test_a_window_is_shown_as_it_is(cells):
    scans = (TILES[..., :1] // 4).astype(np.int16) - 100
    imfeed.Loader(deep(scans), 3, transforms=[T.IntensityWindow(-160, 240), T.Normalize(0.5, 0.2)]).show()
    np.testing.assert_allclose(cells[0][0], (scans[0] + 160) / 400 * 255, atol=0.51)


def test_noise_on_eight_bits_is_not_stretched_and_their_bands_can_be_chosen(cells):
    images = noise(2, 8, 8, 3) // 2
    imfeed.Loader(imfeed.from_arrays(images), 2, transforms=[T.GaussianNoise(sigma=1e-5)]).show(bands=[2, 1, 0])
    np.testing.assert_array_equal(cells[1][0], images[1, ..., ::-1])


def test_masks_and_deep_second_images_are_drawn(cells):
    mask = np.where(RAMP < 512, 1, 255).astype(np.uint8)
    data = deep(TILES).with_fields(masks=F.Segmentation([mask] * 3), after=F.Image(deep(TILES[:, ::-1])))
    imfeed.Loader(data, 3, fields=("image", "masks", "after")).show(bands=4)
    show_command.draw_samples(Path("a.png"), "", data, [], 3, 0, bands=[4])
    for painted, second, *_ in (cells[0], cells[3]):
        colours = np.asarray(painted.convert("RGB")).astype(int)
        assert np.ptp(colours[len(colours) // 4, len(colours) // 2]) > 20
        grey = np.asarray(second.convert("L").resize((32, 32), 0))
        assert_stretched(grey[..., None], [4], BANDS[::-1])


def test_show_draws_originals_and_a_configs_transforms(cells):
    np.save("a.npy", TILES)
    Path("tiles.toml").write_text(
        "version = 1\n"
        'data = { source = "a.npy", bit_depth = "native", layout = "NHWC", white = 2000, bands = [5, 4, 0], nan = 0 }\n'
        'train.transforms = [{ RandomVerticalFlip = { p = 1 } }, { GaussianNoise = { sigma = 1e-6 } }, "Standardize"]'
    )
    assert run("show", "tiles.toml", "--show-bands", "2,1,0").exit_code == 0
    assert_stretched(cells[0][0], (0, 4, 5))
    assert_stretched(cells[0][1], (0, 4, 5), BANDS[::-1])


def test_a_config_windows_and_fits_normalize():
    def images(*transforms):
        data = {"source": "a.npy", "bit_depth": "native", "layout": "NHWC", "white": 100}
        loader = {"batch_size": 3, "transforms": list(transforms)}
        return imfeed.from_config({"version": 1, "data": data, "loader": loader})["train"].batch(0, 0).image

    np.save("a.npy", TILES)
    window = {"IntensityWindow": {"low": 200, "high": 700}}
    np.testing.assert_allclose(images(window), np.clip((TILES - 200.0) / 500, 0, 1), atol=1e-6)
    np.testing.assert_allclose(images("Normalize"), (TILES - TILES.mean((0, 1, 2))) / RAMP.std(), atol=1e-5)
    with pytest.raises(ValueError, match=r"transforms\[1\].Normalize.*IntensityWindow has put on another scale"):
        images({"Compose": {"transforms": [window]}}, "Normalize")


def test_bench_and_demo_run():
    np.save("a.npy", TILES)
    assert json.loads(run("bench", "a.npy", *NATIVE, "--seconds", 0, "--json").stdout)["images_per_second"] > 0
    assert f"std {RAMP.std() / 1e9:.3g} " in run("demo", "a.npy", *NATIVE, "--white", 1e9).stdout


def test_pack_keeps_the_chosen_bands_and_white():
    np.save("a.npy", TILES)
    assert run("pack", "a.npy", "a.tfrecords", *NATIVE, "--bands", "4,0", "--white", 2000).exit_code == 0
    batch = imfeed.Loader(imfeed.load("a.tfrecords", "train"), 3).batch(0, 0)
    np.testing.assert_allclose(batch.image, TILES[..., [4, 0]] / 2000, rtol=1e-6)


def test_a_deep_second_image_is_normalised_in_stored_units_and_shown(cells):
    data = deep(TILES).with_fields(after=F.Image(deep(TILES[:, ::-1], white=1), normalize=(600, 300)))
    loader = imfeed.Loader(data, 3, fields=("image", "after"))
    np.testing.assert_allclose(loader.batch(0, 0).after, (TILES[:, ::-1] - 600.0) / 300, atol=1e-5)
    loader.show(bands=4)
    assert_stretched(np.asarray(cells[0][1].convert("L").resize((32, 32), 0))[..., None], [4], BANDS[::-1])
