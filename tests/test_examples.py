import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imfeed

from support import PROJECT, extra, noise, real


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs a script as from the command line, and gives the lines that it printed."""
    torch = extra("torch")

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        with torch.random.fork_rng([]):
            runpy.run_path(str(PROJECT / "examples" / script), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # several spin while they wait for a busy machine
    yield run
    torch.set_num_threads(threads)


def test_lenet_learns_from_a_part_of_mnist(example):
    data = imfeed.load(real("mnist"))
    (x_train, y_train), (x_test, y_test) = data["train"].take(3000).arrays(), data["test"].take(500).arrays()
    np.savez("part.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    lines = example("lenet_mnist.py", "part.npz", "--epochs=3")
    assert float(re.fullmatch(r"test accuracy (\d\d\.\d\d)%", lines[-1])[1]) > 80


def test_the_gan_runs_with_no_data_of_the_users(example):
    lines = example("gan.py", "--steps=2")
    assert lines[0].startswith("10,000 images, in batches of (64, 3, 32, 64)")
    assert lines[1].startswith("step 2:")


@pytest.mark.parametrize("source", ["panorama", "tfrecord/celeba_64x64.tfrecords"])
def test_the_gan_goes_on_past_the_end_of_real_data(example, source):
    assert example("gan.py", real(source), "--steps=3")[1].startswith("step 3:")


def test_the_gan_is_fed_rolled_panoramas(example):
    panorama = noise(32, 64, 3)
    Path("rooms").mkdir()
    for number in range(4):
        Image.fromarray(panorama).save(f"rooms/{number}.png")
    assert example("gan.py", "rooms", "--steps=1")[0].endswith("on -1.00..1.00")
    with Image.open("gan.png") as sheet:
        fed = np.hsplit(np.array(sheet)[:32], 4)
    shifts = [[shift for shift in range(64) if (np.roll(panorama, shift, 1) == image).all()] for image in fed]
    assert all(shifts)
    assert len(np.unique(shifts)) > 1
