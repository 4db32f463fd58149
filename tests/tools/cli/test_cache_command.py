import json

import pytest
from click.testing import CliRunner

import imfeed
from imfeed.core.home import exclusive, home
from imfeed.io.storage.inventory import items
from imfeed.tools.cli import main

from image_files import assert_images, write_images
from support import write


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def download(tmp_path):
    for name in ("cats", "dogs"):
        write_images(tmp_path / name, ["1.png"], shape=(100, 100, 3))
        imfeed.load(tmp_path / name, "train").cache()
    return write(home() / "data/MNIST/raw/train-images-idx3-ubyte.gz", b"downloaded")


def test_listing(tmp_path, download):
    listing = run("cache")
    assert listing == run("cache", "list")
    assert f"30.2 kB  decoded   {tmp_path / 'cats'}, channels=3" in listing
    assert f"download  {download}" in listing


def test_clearing_spares_downloads_kernels_and_strangers_unless_asked(tmp_path, download):
    in_use, stranger = imfeed.load(tmp_path / "cats", "train"), write(home() / "cache/notes.txt", b"mine")
    cached = in_use.cache()
    assert run("cache", "clear", "cats").startswith("Removed 1 item,")
    assert [item.subject for item in items()] == [f"{tmp_path / 'dogs'}, channels=3"]
    run("cache", "clear")
    assert_images(cached, [in_use[0][0]])
    assert (items(), download.exists(), any((home() / "kernels").iterdir())) == ([], True, True)
    own = write(home() / "data/celeba/list_attr_celeba.txt", b"put there by hand")
    run("cache", "clear", "--downloads", "--kernels")
    assert own.exists()
    assert (stranger.exists(), download.exists(), any((home() / "kernels").iterdir())) == (True, False, False)


def test_an_entry_that_is_being_written_is_kept(download):
    with exclusive(items()[0].lock):
        assert "another process is writing or holding it" in run("cache", "clear")
    assert len(items()) == 1


@pytest.mark.filterwarnings("ignore:Skipped a sample")
def test_info_skips_and_converts_on_request(tmp_path):
    write_images(tmp_path, ["1.png"])
    write(tmp_path / "2.png", b"")
    assert "2.png cannot be decoded" in CliRunner().invoke(main, ["info", str(tmp_path)]).output
    summary = json.loads(run("info", tmp_path, "--json", "--channels", 1, "--on-error", "skip"))["splits"]["train"]
    assert (summary["shape"], len(summary["mean"])) == ([6, 5, 1], 1)
