"""The room in a cache of streamed shards, among processes that come and go."""

import os

import pytest

from imfeed.io.storage.cache import cached
from imfeed.io.storage.derived import kept
from imfeed.io.storage.shard_cache import OVERHEAD, ShardCache

from support import start_python

KEY = "0" * 24


def lease(cache, number, size=100, is_needed=True):
    return cache.lease(f"{number:024}", size, is_needed=is_needed)


def slots(cache):
    return sorted(int(path.name[:24]) for path in cache.folder.glob("*-*"))


def test_idle_shards_go_first_then_those_fetched_ahead_and_never_one_in_use():
    cache = ShardCache(KEY, "shards", OVERHEAD + 300)
    ahead, used, idle = (lease(cache, number) for number in range(3))
    ahead.relax(), idle.close()
    held = [lease(cache, 3, is_needed=False)]
    assert slots(cache) == [0, 1, 3]
    assert lease(cache, 4, is_needed=False) is None
    assert lease(cache, 4, size=101) is None
    assert slots(cache) == [0, 1, 3]
    held.append(lease(cache, 4))
    assert slots(cache) == [1, 3, 4]
    assert lease(cache, 5) is None
    assert lease(cache, 1).folder == used.folder
    held.clear()
    lease(ShardCache(KEY, "shards", OVERHEAD + 100), 1)
    assert slots(cache) == [1]


def test_a_killed_process_leaves_neither_space_nor_lock():
    code = """
        import sys
        from imfeed.io.storage.shard_cache import ShardCache
        lease = ShardCache("0" * 24, "shards", 10_000).lease("0" * 24, 100, is_needed=True)
        with lease.writing():
            (lease.folder / ".half.partial").write_bytes(bytes(50))
            print(flush=True)
            __import__("time").sleep(60)
    """
    cache = ShardCache(KEY, "shards", OVERHEAD + 100)
    with start_python(code) as process:
        process.stdout.readline()
        assert lease(cache, 1) is None
        with pytest.raises(BlockingIOError), lease(cache, 0).writing():
            pass
        process.kill()
    with lease(cache, 0).writing():
        assert cache.bytes_kept() == 0
    assert lease(cache, 1)
    assert slots(cache) == [1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_neither_frees_nor_keeps_its_parents_lease():
    cache, (source, sink) = ShardCache(KEY, "shards", OVERHEAD + 100), os.pipe()
    held, children = lease(cache, 0), []
    for is_lasting in (False, True):
        if not (child := os.fork()):
            os.read(source, 1) if is_lasting else held.close()
            os._exit(0)
        children.append(child)
    os.waitpid(children[0], 0)
    was_kept = lease(cache, 1) is None
    held.close()
    was_freed = lease(cache, 1) is not None
    os.write(sink, b"!"), os.waitpid(children[1], 0), os.close(source), os.close(sink)
    assert (was_kept, was_freed) == (True, True)


def test_what_is_derived_from_a_shard_stays_in_its_slot_or_else_in_memory():
    cache = ShardCache(KEY, "shards", 10**6)
    held = lease(cache, 0, size=200_000)

    def write(file, pieces):
        for _ in range(pieces):
            file.write(bytes(10_000))
        return {}

    assert cached("rows", f"{held.folder}/a.tar", 1, lambda file: write(file, 10)).file.path.parent == held.folder
    assert len(kept("rows", f"{held.folder}/a.tar (more)", 1, lambda file: write(file, 10)).content) == 100_000
    assert 100_000 < cache.bytes_kept() < 101_000
