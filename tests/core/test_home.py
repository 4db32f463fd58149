"""Locks on file systems that have none."""

import errno
import os

import pytest

import imfeed
from imfeed.core import home
from imfeed.core.home import exclusive

from kinds import same
from support import finish, numbered, start_python

fcntl = pytest.importorskip("fcntl")

DIES_ON_ANOTHER_MACHINE = """
import errno, fcntl, os, pathlib, socket, sys
def flock(*_):
    raise OSError(errno.ENOSYS, "no locks")
fcntl.flock, socket.gethostname = flock, lambda: "another-machine"
from imfeed.core import home
home._LEASE_SECONDS = 0.6
with home.exclusive(pathlib.Path(sys.argv[1])):
    os._exit(9)
"""


@pytest.fixture
def no_locks(monkeypatch, request):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    code = getattr(request, "param", errno.ENOSYS)
    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.parametrize("no_locks", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], indirect=True)
def test_a_lease_keeps_others_out_and_serves_every_writer(no_locks, tmp_path):
    with exclusive(tmp_path / "lock"), pytest.raises(TimeoutError), exclusive(tmp_path / "lock", patience=0):
        pass
    data = numbered(4)
    imfeed.pack(data, tmp_path / "out" / "a.tfrecords")
    assert os.listdir(tmp_path / "out") == ["a.tfrecords"]
    assert same(imfeed.load(tmp_path / "out", "train").cache().arrays(), data.arrays())
    assert list(home.home().glob("cache/index-*"))


def test_the_lease_of_a_dead_machine_lapses(no_locks, tmp_path, monkeypatch):
    monkeypatch.setattr(home, "_LEASE_SECONDS", 0.6)
    assert finish(start_python(DIES_ON_ANOTHER_MACHINE, tmp_path / "lock"))[0] == 9
    with pytest.raises(TimeoutError), exclusive(tmp_path / "lock", patience=0):
        pass
    with exclusive(tmp_path / "lock", patience=60):
        pass
