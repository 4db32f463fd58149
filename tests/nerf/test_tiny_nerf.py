"""The name `tiny-nerf`, and the example that trains on it."""

import io
import re
import runpy
import shutil
import sys
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from imfeed import nerf
from imfeed.core.home import home
from imfeed.tools.cli import main

from loopback import loopback_server
from support import PROJECT, extra, real

NAME, SIZE = "tiny_nerf_data.npz", 12_727_482


def of_official_size(**arrays):
    """An uncompressed .npz, whose comment makes up for the shorter headers that zipfile writes."""
    memory = io.BytesIO()
    with zipfile.ZipFile(memory, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w") as member:
                np.lib.format.write_array(member, array)
    with zipfile.ZipFile(memory, "a") as archive:
        archive.comment = b" " * (SIZE - len(memory.getbuffer()))
    assert len(memory.getbuffer()) == SIZE
    return memory.getvalue()


@pytest.fixture(scope="module")
def arrays():
    with np.load(real("nerf/tiny_lego.npz")) as file:
        return dict(file)


def test_it_is_downloaded_once_and_again_when_damaged(arrays, monkeypatch):
    body = of_official_size(**arrays)
    with loopback_server(lambda handler: handler.reply(body)) as (address, asked):
        monkeypatch.setenv("IMFEED_MIRROR", address)
        for name in ("tiny-nerf", "Tiny_NeRF"):
            np.testing.assert_array_equal(nerf.load(name, "test").images[0], arrays["images"][101])
        assert asked == [f"/tiny-nerf/{NAME}"]
        (home() / "data" / NAME).write_bytes(body[:-5])
        assert str(home() / "data" / NAME) in CliRunner().invoke(main, ["download", "tiny-nerf"]).output
    assert (home() / "data" / NAME).read_bytes() == body


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda body, _: b"<html>Quota exceeded</html>", "HTML page"),
        (lambda body, _: body[:1000], "stopped after 1,000"),
        (lambda body, _: body + b" ", "size or structure"),
        (lambda body, _: bytes(SIZE), "size or structure"),
        (lambda body, _: body[:900_000] + b"\7" + body[900_001:], "size or structure"),
        (lambda body, _: body[:500] + b"\7" + body[501:], "size or structure"),
        (lambda _, arrays: of_official_size(**arrays | {"poses": arrays["poses"][:, :3]}), "size or structure"),
    ],
)
def test_a_bad_download_leaves_nothing(arrays, monkeypatch, tmp_path, spoil, cause):
    body = spoil(of_official_size(**arrays), arrays)
    with loopback_server(lambda handler: handler.reply(body)) as (address, _):
        monkeypatch.setenv("IMFEED_MIRROR", address)
        with pytest.raises(FileNotFoundError, match=f"{cause}.*\nGet {NAME} from"):
            nerf.load("tiny-nerf", root=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_copy_under_root_needs_no_download(tmp_path):
    with pytest.raises(FileNotFoundError, match="download=False"):
        nerf.load("tiny-nerf", root=tmp_path, download=False)
    shutil.copy(real("nerf/tiny_lego.npz"), tmp_path / NAME)
    assert len(nerf.load("tiny-nerf", "valid", root=tmp_path, download=False)) == 5


def test_the_example_learns_and_saves_its_rendering_beside_the_truth(arrays, monkeypatch, capsys, tmp_path):
    torch, out = extra("torch"), tmp_path / "both.png"
    monkeypatch.setattr(sys, "argv", ["tiny_nerf.py", str(real("nerf/tiny_lego.npz")), "--steps=120", f"--out={out}"])
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, several threads wait for each other at every small step
    try:
        with torch.random.fork_rng([]):
            runpy.run_path(str(PROJECT / "examples/tiny_nerf.py"), run_name="__main__")
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
    with Image.open(out) as both:
        rendering, truth = np.hsplit(np.array(both) / 255, 2)
    np.testing.assert_allclose(truth, arrays["images"][101], atol=1e-6)
    psnr = -10 * np.log10(np.mean((rendering - truth) ** 2))
    assert float(re.search(r"Test PSNR: ([\d.]+)", capsys.readouterr().out)[1]) == pytest.approx(psnr, abs=0.05)
    assert psnr > 14  # a black image gives 10
