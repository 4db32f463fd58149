import pytest

from imfeed.io.remote import failures

from served_shards import served
from support import extra


@pytest.fixture
def web(tmp_path, monkeypatch):
    extra("fsspec"), extra("aiohttp")
    monkeypatch.setattr(failures, "PAUSES", (0, 0))
    with served(tmp_path / "served") as state:
        yield state
