"""Downloads, from a server on the loopback address."""

import hashlib
import io
import tarfile
import threading
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

import imfeed
from imfeed.core.home import home
from imfeed.formats.catalog.entries import ENTRIES, Download
from imfeed.tools.cli import main

from loopback import loopback_server
from support import finish, real, start_python, write_cifar_batch

NAME = "cifar-10-python.tar.gz"
IN_A_PROCESS = """
import sys, imfeed
from imfeed.formats.catalog.entries import ENTRIES, Download
ENTRIES["cifar10"].splits["train"] = (Download(sys.argv[1], int(sys.argv[2]), sys.argv[3]),)
print(len(imfeed.load("cifar10", "train")))
"""


@pytest.fixture
def archive(tmp_path_factory, monkeypatch):
    """A small archive that the catalog takes for the official one."""
    folder, memory = tmp_path_factory.mktemp("archive"), io.BytesIO()
    write_cifar_batch(folder / "data_batch_1", 50)
    write_cifar_batch(folder / "test_batch", 2)
    with tarfile.open(fileobj=memory, mode="w:gz") as tar:
        tar.add(folder, "cifar-10-batches-py")
    wanted = (Download(NAME, len(memory.getvalue()), hashlib.sha256(memory.getvalue()).hexdigest()),)
    monkeypatch.setitem(ENTRIES, "cifar10", replace(ENTRIES["cifar10"], splits={"train": wanted, "test": wanted}))
    return memory.getvalue()


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def start_download(archive, address):
    return start_python(IN_A_PROCESS, NAME, len(archive), hashlib.sha256(archive).hexdigest(), IMFEED_MIRROR=address)


def mirrors(archive):
    def respond(handler):
        mirror = handler.path.split("/")[1]
        if mirror == "moved":
            handler.send_response(302)
            handler.send_header("Location", f"/good/cifar10/{NAME}")
            handler.end_headers()
        elif mirror.isdigit():
            handler.reply(b"no", int(mirror))
        else:
            body = {"html": b"<html>Quota", "half": archive[:999], "wrong": archive[:-1] + b"?", "long": archive + b"x"}
            handler.reply(body.get(mirror, archive), length=len(archive) if mirror == "half" else None)

    return loopback_server(respond)


def test_bad_mirrors_leave_nothing_behind_and_the_error_says_what_to_put_where(archive, tmp_path, monkeypatch):
    bad = ["403", "404", "html", "half", "wrong", "long"]
    with mirrors(archive) as (address, asked):
        monkeypatch.setenv("IMFEED_MIRROR", " ".join(f"{address}/{mirror}" for mirror in bad))
        causes = f"(?s)403.*404.*HTML.*stopped after 999.*SHA-256.*Get {NAME} from .* put it in {tmp_path}"
        with pytest.raises(FileNotFoundError, match=causes):
            imfeed.load("cifar10", root=tmp_path)
        assert files_in(tmp_path) == []

        monkeypatch.setenv("IMFEED_MIRROR", " ".join(f"{address}/{mirror}" for mirror in [*bad, "moved"]))
        assert [len(split) for split in imfeed.load("cifar10", root=tmp_path).values()] == [50, 2]
        assert files_in(tmp_path) == [NAME]
        asked.clear()
        imfeed.load("cifar10", "test", root=tmp_path)
        assert asked == []


def test_offline(monkeypatch):
    with loopback_server(None) as (address, _):
        monkeypatch.setenv("IMFEED_MIRROR", address)
    with pytest.raises(
        FileNotFoundError, match=f"(?s)refused.*t10k-labels-idx1-ubyte.gz .* in {home()}/data/KMNIST/raw"
    ):
        imfeed.load("kmnist")


def test_the_official_test_files_of_mnist_pass_the_catalogs_own_hashes(monkeypatch):
    folder = real("mnist")
    with loopback_server(lambda handler: handler.reply((folder / handler.path.split("/")[-1]).read_bytes())) as (
        address,
        asked,
    ):
        monkeypatch.setenv("IMFEED_MIRROR", address)
        assert imfeed.load("mnist", "test").labels[:3].tolist() == [7, 2, 1]
    assert asked == ["/mnist/t10k-images-idx3-ubyte.gz", "/mnist/t10k-labels-idx1-ubyte.gz"]


def test_a_broken_file_is_replaced_in_imfeeds_folder_but_never_in_the_users(archive, tmp_path, monkeypatch):
    (home() / "data").mkdir()
    for folder in (tmp_path, home() / "data"):
        (folder / NAME).write_bytes(archive[:5000])
    with mirrors(archive) as (address, _):
        monkeypatch.setenv("IMFEED_MIRROR", f"{address}/good")
        with pytest.raises(imfeed.DataError, match="will not overwrite"):
            imfeed.load("cifar10", root=tmp_path)
        assert len(imfeed.load("cifar10", "train")) == 50
    assert (tmp_path / NAME).read_bytes() == archive[:5000]


def test_four_processes_at_once_download_once(archive):
    def slowly(handler):
        time.sleep(1)
        handler.reply(archive)

    with loopback_server(slowly) as (address, asked):
        results = [finish(process) for process in [start_download(archive, address) for _ in range(4)]]
    assert results == [(0, "50\n", "")] * 4
    assert (len(asked), files_in(home() / "data")) == (1, [NAME])


def test_a_killed_download_leaves_no_stale_lock_or_part(archive):
    halfway, killed = threading.Event(), threading.Event()

    def stalling(handler):
        handler.reply(archive if halfway.is_set() else archive[:99999], length=len(archive))
        halfway.set()
        killed.wait(60)

    with loopback_server(stalling) as (address, _):
        process = start_download(archive, address)
        assert halfway.wait(60)
        process.kill()
        finish(process)
        killed.set()
        assert NAME not in files_in(home() / "data")
        assert finish(start_download(archive, address)) == (0, "50\n", "")
    assert files_in(home() / "data") == [NAME]


def test_the_command(archive, tmp_path, monkeypatch):
    with mirrors(archive) as (address, _):
        monkeypatch.setenv("IMFEED_MIRROR", f"{address}/good")
        result = CliRunner().invoke(main, ["download", "CIFAR-10", "--root", str(tmp_path)])
    assert f"cifar10 train: 50 images in {tmp_path}" in result.output
    assert (tmp_path / NAME).read_bytes() == archive
