"""Trials that need a process of their own: it gives up root's rights, or forks children to kill them."""

import ctypes
import gc
import hashlib
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

import imfeed
from imfeed.core.home import home
from imfeed.formats.catalog.entries import ENTRIES, Download
from imfeed.tools.cli import main
from imfeed.tools.packing.destination import shard_paths

from image_files import encoded
from kinds import KINDS, epoch_of, same, samples, splits_in, store
from support import run_python, write

_INSTALLED = Path(imfeed.__file__).parents[1]
_STEPS_ON_DISK = ("os.rename", "os.remove")


def run_trial(*arguments, package=_INSTALLED):
    """Call the function of this name in a new process, which imports imfeed from the folder `package`."""
    folders = os.pathsep.join(map(str, (package, Path(__file__).parent)))
    run_python("import sys, trials; getattr(trials, sys.argv[1])(*sys.argv[2:])", *arguments, PYTHONPATH=folders)


def killed_at(step, action):
    """Whether a child that runs the action lived to be killed, just before that change to the disk."""
    if not (child := os.fork()):
        steps = itertools.count()

        def watch(event, arguments):
            writes = event == "open" and arguments[2] & os.O_CREAT and not str(arguments[0]).endswith(".lock")
            if (writes or event in _STEPS_ON_DISK) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def leftovers(folder):
    return [*folder.rglob("*.partial"), *folder.rglob("*.packing")]


def kill_packs():
    old, new, out = samples(0), samples(1), Path("out")

    def pack(version, shards):
        imfeed.pack(imfeed.from_arrays(*version), out / "a.tfrecords", shards=shards, overwrite=True)

    def whole_version():
        try:
            found = imfeed.load(out.absolute(), "train").arrays()
        except (imfeed.DataError, FileNotFoundError):
            return None
        assert same(found, old) or same(found, new)
        return "old" if same(found, old) else "new"

    for before, after in ((1, 1), (2, 2)):
        seen = set()
        for step in itertools.count():
            pack(old, before)
            assert not leftovers(out)
            if not killed_at(step, partial(pack, new, after)):
                break
            seen.add(version := whole_version())
            if version is None:  # a further run that fails must not cost the new files either
                with pytest.raises(ZeroDivisionError):
                    imfeed.pack(imfeed.from_arrays(*old), out / "a.tfrecords", transforms=[_FAILING], overwrite=True)
                (folder,) = leftovers(out)
                names = [path.name for path in shard_paths(out / "a.tfrecords", after)]
                files = [(folder if (folder / name).exists() else out) / name for name in names]
                assert same(imfeed.load(files, "train").arrays(), new)
        assert seen == ({"old", "new"} if before == after == 1 else {"old", None, "new"})


_FAILING = imfeed.transforms.Map(lambda image, _: 1 / 0)


def kill_cache_builds():
    other = imfeed.from_arrays(samples()[0])
    for kind in ("gzipped shards", "raw records"):
        folder = Path(kind).absolute()
        expected = store(kind, folder, count=4)

        def build(folder=folder):
            return splits_in(folder)["train"].cache().arrays()

        assert same(build(), expected)
        partials = 0
        for step in itertools.count():
            shutil.rmtree(home() / "cache")
            if not killed_at(step, build):
                break
            partials += len(leftovers(home()))
            other.cache(max_side=2)
            assert not leftovers(home())
            assert same(build(), expected)
        assert partials


def obey_file_modes():
    """Root ignores them by its capabilities, so this process drops them all, for good."""
    if os.geteuid() == 0:
        libc, version, no_new_privileges = ctypes.CDLL(None), 0x20080522, 38
        assert libc.prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        assert libc.capset((ctypes.c_uint32 * 2)(version, 0), (ctypes.c_uint32 * 6)()) == 0


def set_writable(folder, writable):
    for path in (folder, *folder.rglob("*")):
        path.chmod((0o555 if path.is_dir() else 0o444) | 0o200 * writable)


def refusal(*arguments):
    """What the command says as it fails."""
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert (result.exit_code, type(result.exception)) == (1, SystemExit), result.output
    return result.output


def read_only_folders(package):
    assert Path(imfeed.__file__).is_relative_to(package)
    data, mirror = Path("data").absolute(), Path("mirror").absolute()
    expected = {kind: store(kind, data / kind) for kind in KINDS}
    (mirror / "cifar10").mkdir(parents=True)
    content = Path(shutil.copy(next((data / "cifar").iterdir()), mirror / "cifar10/a.tar")).read_bytes()
    ENTRIES["cifar10"].splits["train"] = (Download("a.tar", len(content), hashlib.sha256(content).hexdigest()),)
    os.environ["IMFEED_MIRROR"] = mirror.as_uri()
    obey_file_modes()
    try:
        set_writable(data, False), set_writable(home(), False)
        for kind in KINDS:
            assert same(epoch_of(splits_in(data / kind)["train"]), expected[kind]), kind
        with pytest.raises(PermissionError, match="Set IMFEED_HOME to a writable folder"):
            splits_in(data / "folder")["train"].cache()
        assert "Set IMFEED_HOME" in refusal("download", "cifar10", "--split", "train")
        assert "Pass as root=" in refusal("download", "cifar10", "--split", "train", "--root", data)
        for name in ("a.tfrecords", "below/a.tfrecords"):
            assert f"{data / name} cannot be written" in refusal("pack", data / "idx", data / name)
        assert f"Permission denied: '{data / 'a.png'}'" in refusal("show", data / "idx", "--out", data / "a.png")

        for writable in (True, False):
            set_writable(home(), writable)
            for kind in KINDS:
                assert same(epoch_of(splits_in(data / kind)["train"].cache()), expected[kind]), kind
    finally:
        set_writable(data, True), set_writable(home(), True)


def fetch_into_a_read_only_home(url):
    obey_file_modes()
    try:
        set_writable(home(), False)
        assert f"{url} cannot be kept in {home()}: Permission denied" in refusal("download", url)
        set_writable(home(), True)
        imfeed.load(url, "train")
        set_writable(home(), False)
        assert same(imfeed.load(url, "train").arrays(), samples())
    finally:
        set_writable(home(), True)


def four_at_once():
    expected = {kind: store(kind, Path(kind)) for kind in KINDS}
    context = multiprocessing.get_context("fork")
    start = context.Barrier(4)

    def read():
        start.wait(60)
        for kind in KINDS:
            assert same(splits_in(Path(kind).absolute())["train"].cache().arrays(), expected[kind]), kind

    processes = [context.Process(target=read) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4


def a_thousand_passes():
    for number, image in enumerate(images := samples(count=2)[0]):
        write(Path(f"photos/{number}.jpg"), encoded(image, "JPEG"))

    def after(passes, loader):
        for _ in range(passes):
            assert len(list(loader)) == 2
            next(iter(loader))
        held = threading.active_count(), len(os.listdir("/proc/self/fd"))
        private = int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])
        gc.collect()  # which also empties Python's lists of free objects
        return *held, sys.getallocatedblocks(), private

    gc.disable()  # no thread, file or buffer may wait for the collector
    for data in (imfeed.from_arrays(images), imfeed.load("./photos", "train")):
        loader = imfeed.Loader(data, transforms=[imfeed.transforms.RandomHorizontalFlip()], shuffle=True, threads=1)
        early, late = after(30, loader), after(1000, loader)
        threads, files, objects, kilobytes = (b - a for a, b in zip(early, late, strict=True))
        # One object or one batch kept by each pass would exceed these. The heap may grow by a step of 2 MB.
        assert (threads, files, objects < 1000, kilobytes < 8000) == (0, 0, True, True), (early, late)
