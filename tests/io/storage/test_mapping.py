"""Maps that keep no descriptor."""

import os
import pickle
import sys
from pathlib import Path

import pytest

import imfeed
from imfeed.io.storage import mapping
from imfeed.io.storage.mapped import FileBytes

from support import noise, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")
CONTENT = noise(20_000).tobytes()


@pytest.fixture(autouse=True)
def no_descriptors_to_spare(monkeypatch):
    monkeypatch.setattr(mapping, "most_held", lambda: 0)


def test_a_map_takes_no_descriptor_and_lasts_as_long_as_its_views(tmp_path):
    path, before = write(tmp_path / "a", CONTENT), len(os.listdir("/dev/fd"))
    views = [FileBytes(path).data[at:] for at in range(50)]
    assert len(os.listdir("/dev/fd")) <= before
    assert [view.tobytes() for view in views] == [CONTENT[at:] for at in range(50)]
    assert not views[0].flags.writeable
    assert str(path) in Path("/proc/self/maps").read_text()
    del views
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_a_moved_file_is_read_until_it_is_cut_short(tmp_path):
    file = FileBytes(write(tmp_path / "a", CONTENT))
    assert pickle.loads(pickle.dumps(file)).data.tobytes() == CONTENT
    moved = file.path.rename(tmp_path / "b")
    file.check_unchanged()
    assert file.data.tobytes() == CONTENT
    os.truncate(moved, 100)
    with pytest.raises(imfeed.DataError, match="was changed"):
        file.check_unchanged()
