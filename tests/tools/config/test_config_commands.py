import json
from pathlib import Path

import numpy as np
import pytest

from imfeed.tools.cli import show_command

from commands import run
from support import real, write_idx_split

TRANSFORMS = [{"RandomVerticalFlip": {"p": 1}}, "Normalize", {"Pad": {"padding": 1}}]
CONFIG = {
    "version": 1,
    "data": {"source": "digits"},
    "split": {"held_out": 8, "shuffle": False},
    "train": {"batch_size": 7, "transforms": TRANSFORMS},
}


@pytest.fixture
def images():
    """The config has the name that a scene's cameras have."""
    Path("transforms.json").write_text(json.dumps(CONFIG))
    return write_idx_split(Path("digits"), "train", 20)[0]


def test_info_describes_the_splits_that_a_config_makes(images):
    report = json.loads(run("info", "transforms.json", "--json").stdout)["splits"]
    assert {split: row["count"] for split, row in report.items()} == {"train": 12, "valid": 8}
    assert report["valid"]["mean"] == pytest.approx([images[12:].mean() / 255])
    assert run("info", "transforms.json", "--split", "val").stdout.startswith("valid: 8 images")


def test_a_scene_is_not_taken_for_a_config():
    cameras = next(real("nerf").rglob("transforms*.json"))
    assert "NeRF scene" in run("info", cameras, "--no-stats").output


def test_show_draws_the_configs_transforms_with_normalize_undone(images, monkeypatch):
    drawn, draw = [], show_command.draw_grid
    monkeypatch.setattr(show_command, "draw_grid", lambda *parts: drawn.extend(parts[2]) or draw(*parts))
    run("show", "transforms.json", "-n", 2)
    assert len(drawn) == 2
    for _, (original, version, *_) in drawn:
        np.testing.assert_array_equal(version[1:-1, 1:-1], original[::-1])
        assert (version[0] == round(images[:12].mean())).all()


def test_bench_takes_the_configs_loader_and_only_the_options_that_are_typed(images):
    plain, changed = (run("bench", "transforms.json", "--seconds=0", *more).stdout for more in ([], ["--batch-size=5"]))
    assert "RandomVerticalFlip(p=1)" in plain
    assert "of 7" in plain
    assert "of 5" in changed


def test_other_commands_refuse_a_config_rather_than_ignore_its_transforms(images):
    result = run("pack", "transforms.json", "out.tfrecords")
    assert result.exit_code == 1
    assert "is a config" in result.output
