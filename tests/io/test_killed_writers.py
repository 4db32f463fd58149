"""Writers that are killed, run out of room, may not write, or meet."""

import hashlib
import os
import shutil
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import imfeed
from imfeed.core.home import home
from imfeed.formats.catalog.download import fetch
from imfeed.formats.catalog.entries import ENTRIES, Download
from imfeed.io.storage.cache import cached
from imfeed.io.storage.inventory import items
from imfeed.tools.cli import main

from kinds import KINDS, epoch_of, same, samples, splits_in, store
from loopback import loopback_server
from support import extra, finish, start_python, write
from trials import leftovers, run_trial

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and Linux's capabilities")


@contextmanager
def full_disk(room=500):
    """No file can grow past this many bytes."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def served(tmp_path):
    """The URL of an .npz file, and two events: while `stall` is set, a reply stops halfway and sets `stalled`."""
    extra("fsspec"), extra("aiohttp")
    store("npz", tmp_path / "served")
    content = (tmp_path / "served/data.npz").read_bytes()
    stall, stalled, done = (threading.Event() for _ in range(3))

    def respond(handler):
        if handler.path != "/data.npz":
            handler.reply(b"", 404)
        elif stall.is_set() and leftovers(home()):
            handler.reply(content[: len(content) // 2], length=len(content))
            stalled.set(), done.wait(60)
        else:
            handler.reply(content)

    with loopback_server(respond) as (address, _):
        yield f"{address}/data.npz", stall, stalled
        done.set()


def test_a_pack_that_is_killed_at_any_step_loses_nothing_and_mixes_nothing():
    run_trial("kill_packs")


def test_a_cache_build_that_is_killed_at_any_step_is_cleared_up_by_the_next_of_any_data():
    run_trial("kill_cache_builds")


def test_clearing_up_spares_a_build_that_is_under_way():
    entry = cached("outer", "a", 1, lambda file: {"size": file.write(cached("inner", "b", 1, lambda _: None).content)})
    assert entry.metadata["size"] == 0


def test_a_killed_fetch_of_a_url(served):
    url, stall, stalled = served
    stall.set()
    process = start_python("import sys, imfeed; imfeed.load(sys.argv[1])", url)
    assert stalled.wait(60)
    process.kill(), finish(process), stall.clear()
    assert leftovers(home())
    with pytest.raises(FileNotFoundError, match="never fetched"):
        imfeed.load(url, download=False)
    assert same(imfeed.load(url, "train").arrays(), samples())
    assert not leftovers(home())


@pytest.fixture
def download(tmp_path, monkeypatch):
    content = write(tmp_path / "mirror/cifar10/a.tar", bytes(5000)).read_bytes()
    monkeypatch.setenv("IMFEED_MIRROR", (tmp_path / "mirror").as_uri())
    wanted = Download("a.tar", len(content), hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(ENTRIES, "cifar10", replace(ENTRIES["cifar10"], splits={"train": (wanted,)}))
    return lambda folder: fetch(ENTRIES["cifar10"], wanted, folder)


def test_without_a_home_for_locks_only_old_parts_of_a_download_are_removed(download, tmp_path):
    write(home() / "locks", b"")
    old, live = (write(tmp_path / f"root/.a.tar.{name}.partial", b"") for name in ("0", "1"))
    os.utime(old, (1e9, 1e9))
    assert sorted(download(tmp_path / "root").parent.iterdir()) == [live, tmp_path / "root/a.tar"]


def test_a_download_onto_a_full_disk(download, served):
    with full_disk():
        with pytest.raises(OSError, match=r"a\.tar cannot be written \(File too large\)\. Set IMFEED_HOME"):
            download(home() / "data")
        with pytest.raises(OSError, match=r"data\.npz cannot be kept in .*File too large\. Set IMFEED_HOME"):
            imfeed.load(served[0])
    assert not leftovers(home())
    assert download(home() / "data").read_bytes() == bytes(5000)
    assert same(imfeed.load(served[0], "train").arrays(), samples())


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_disk_costs_only_time_unless_a_cache_was_asked_for(tmp_path, kind):
    expected = store(kind, tmp_path)
    with full_disk():
        dataset = splits_in(tmp_path)["train"]
        assert same(epoch_of(dataset), expected)
        with pytest.raises(OSError, match=r"cannot be kept in .*File too large\. Set IMFEED_HOME"):
            dataset.cache(max_side=16)
    assert not leftovers(home())
    assert same(splits_in(tmp_path)["train"].cache().arrays(), expected)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.tfrecords", ["pack", "--overwrite"]),
        ("a.tfrecords", ["pack", "--overwrite", "--shards", "3"]),
        ("a.png", ["show", "--out"]),
        ("a.html", ["check", "--html"]),
    ],
)
def test_a_command_on_a_full_disk_names_its_file_and_keeps_the_old_one(tmp_path, name, command):
    store("idx", tmp_path)
    write(Path(name), b"old")
    with full_disk():
        result = CliRunner().invoke(main, [command[0], str(tmp_path), *command[1:], name])
    message = result.output.splitlines()[-1]
    assert (result.exit_code, name in message, "File too large" in message) == (1, True, True)
    assert (os.listdir(), Path(name).read_bytes()) == ([name], b"old")


def test_read_only_data_home_and_package(tmp_path):
    extra("pyarrow")
    shutil.copytree(Path(imfeed.__file__).parent, tmp_path / "imfeed")
    folders = [path for path in tmp_path.rglob("*") if path.is_dir()]
    for folder in folders:
        folder.chmod(0o555)
    try:
        run_trial("read_only_folders", tmp_path, package=tmp_path)
    finally:
        for folder in folders:
            folder.chmod(0o755)


def test_a_url_and_a_read_only_home(served):
    run_trial("fetch_into_a_read_only_home", served[0])


def test_four_processes_on_one_empty_cache():
    extra("pyarrow")
    run_trial("four_at_once")
    entries = [(item.kind, item.subject) for item in items()]
    assert (len(entries), leftovers(home())) == (len(set(entries)), [])
    assert [kind for kind, _ in entries].count("decoded") == 9
