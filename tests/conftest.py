"""Every test runs in a home of its own, sees no data of the machine's, and can reach no host but this one."""

import os
import shutil
import socket

import pytest

from imfeed.core.home import home
from imfeed.formats.catalog import places
from imfeed.runtime import native
from imfeed.runtime.cores import usable_cores

LAUNCHERS_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK")
MOST_WORKERS = 4  # each imports the frameworks, and takes a gigabyte or two


def pytest_xdist_auto_num_workers(config):
    """Files that are named run in this process: it starts sooner, and shows what they print."""
    names_files = all(argument.partition("::")[0].endswith(".py") for argument in config.args)
    return 0 if names_files or usable_cores() == 1 else min(usable_cores(), MOST_WORKERS)


def pytest_sessionstart(session):
    """Compile before the workers start, so that they find the kernels on disk."""
    if session.config.option.numprocesses and not session.config.option.collectonly:
        native.load(*native.KERNELS)
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers have the cores, and idle pools would spin on them


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def compiled_kernels():
    """The real home's kernels, so that no test, nor a process that it starts, compiles them again."""
    native.load(*native.KERNELS)
    return [path for name in native.KERNELS if (path := native._path(name)).exists()]


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch, compiled_kernels):
    base = tmp_path_factory.mktemp("isolated")
    monkeypatch.setenv("IMFEED_HOME", str(base / "home"))
    monkeypatch.setenv("KERAS_HOME", str(base / "keras"))
    # Should a test reach for a mirror by mistake, this address fails without any connection.
    monkeypatch.setenv("IMFEED_MIRROR", (base / "no-mirror").as_uri())
    for name in list(os.environ):
        if name in LAUNCHERS_VARIABLES or name.startswith("SLURM_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(places, "SYSTEM_FOLDERS", ())
    (home() / "kernels").mkdir(parents=True)
    for path in compiled_kernels:
        shutil.copy(path, home() / "kernels")
    (base / "work").mkdir()
    monkeypatch.chdir(base / "work")

    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        assert host in ("127.0.0.1", "localhost"), f"a test reached for {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
