import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from commands import run
from support import noise, real, write_idx_split


def test_demo_needs_no_data_and_writes_its_image_here():
    done = subprocess.run([sys.executable, "-m", "imfeed", "demo"], capture_output=True, text=True, check=True)
    assert "9,000 to train, 1,000 to validate" in done.stdout
    assert "images/s" in done.stdout
    assert (done.stderr, os.listdir()) == ("", ["imfeed-demo.png"])


def test_info_on_real_data():
    report = json.loads(run("info", real("mnist"), "--json").stdout)["splits"]
    assert (report["train"]["count"], report["test"]["shape"]) == (60000, [28, 28, 1])
    assert report["train"]["mean"] + report["train"]["std"] == pytest.approx([0.130660, 0.308108], abs=1e-6)
    assert report["test"]["balance"][1] == {"label": 1, "name": "1", "count": 1135}
    assert "10, with 892 to 1,135 images each" in run("info", real("mnist"), "--split", "t10k").stdout


def test_info_reports_the_valid_splits_and_fails_for_a_broken_one(tmp_path):
    write_idx_split(tmp_path, "train", 5)
    (tmp_path / "t10k-images-idx3-ubyte").touch()
    result = run("info", tmp_path)
    assert (result.exit_code, "train: 5 images of 28×28×1" in result.stdout) == (1, True)
    assert result.stderr.startswith("Error: test: ")


def test_names_from_files_cannot_drive_the_terminal():
    np.savez("a.npz", x=noise(1, 4, 4), y=[0], classes=["\x1b[2Jcat"])
    assert "\\x1b[2Jcat" in run("info", "a.npz").stdout


def test_show_draws_the_original_beside_its_augmented_versions():
    np.save("a.npy", np.tile(np.uint8([200, 30, 90]), (1, 32, 32, 1)))
    assert run("show", "a.npy", "-o", "out/grid.png").exit_code == 0
    with Image.open("out/grid.png") as image:
        ours, black = ((np.asarray(image) == colour).all(axis=2) for colour in ([200, 30, 90], 0))
    assert ours.sum() + black.sum() == 4 * 96 * 96
    assert black.any()
    assert ours[:, : np.flatnonzero(ours.any(axis=0))[0] + 96].sum() == 96 * 96


def test_bench():
    np.save("a.npy", noise(64, 8, 8))
    assert json.loads(run("bench", "a.npy", "--seconds", 0, "--json").stdout)["images_per_second"] > 0
    assert "stage 1" in run("bench", "a.npy", "--seconds", 0, "--dtype", "uint8").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "mnsit"], "Did you mean 'mnist'"),
        (["info", "mnist", "--no-download"], "put them in"),
        (["show", "shapes", "--split", "valid"], "There is no split 'valid'"),
        (["bench", "shapes", "--split", "test", "--batch-size", "-1"], "batch_size must be at least 1"),
        (["download", "imagenet"], "must be one of"),
    ],
)
def test_an_error_is_its_message_alone(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert not list(Path().iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_long_work_shows_progress_on_a_terminal():
    import termios

    code = (
        "import time, imfeed.core.progress as p\nwith p.progress('Working', 2) as advance: time.sleep(0.7); advance(1)"
    )
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run([sys.executable, "-c", code], stderr=theirs, check=True)
    os.close(theirs)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    assert "Working:  50%" in shown


@pytest.mark.filterwarnings("default:Skipped")
def test_show_leaves_out_what_may_be_skipped():
    Path("photos").mkdir()
    Path("photos/0.png").touch()
    Image.fromarray(noise(8, 8, 3)).save("photos/1.png")
    result = run("show", "photos", "--on-error", "skip")
    assert (result.exit_code, result.stdout) == (0, "Wrote imfeed-show.png\n")
    assert "0.png cannot be decoded" in result.stderr
    assert run("show", "photos").exit_code == 1
