"""Loaders on streamed data, against the same shards on disk and against the pixels that were written."""

import gc
import json
import os
import pickle
import re
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import imfeed
from imfeed import transforms as T
from imfeed.core.home import home
from imfeed.formats.streaming import remote_shards
from imfeed.tools.cli import main

from archives import write_tar
from served_shards import CLASSES, bytes_kept, numbers_by_shard, pixels, png, write_shards
from support import finish, noise, run_python, start_python

UNEVEN = [9, 12, 7, 11, 10, 13, 8, 10, 12, 9, 11, 3, 10, 14, 9, 10, 8, 12]
AUGMENTED = [T.RandomResizedCrop(6), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5)]


def indexed(web, counts, format="webdataset", **options):
    write_shards(web.folder, counts, format, **options)
    assert CliRunner().invoke(main, ["index", str(web.folder)]).exit_code == 0


def stream(web, path="", **options):
    return imfeed.load(f"{web.url}/{path}", "train", stream=True, **options)


def assert_same(streamed, local):
    streamed, local = list(streamed), list(local)
    assert len(streamed) == len(local) > 0
    for one, other in zip(streamed, local, strict=True):
        for own, theirs in zip(one, other, strict=True):
            np.testing.assert_array_equal(own, theirs, strict=True)


def needed_size(web, **arguments):
    with pytest.raises(ValueError, match="needs cache_size=") as refusal:
        next(iter(imfeed.Loader(stream(web, cache_size=1), **arguments)))
    return int(re.search(r"cache_size=(\d+)", str(refusal.value))[1])


@pytest.mark.parametrize("format", ["webdataset", "gzip", "parquet", "tfrecord"])
def test_batches_are_those_of_the_shards_on_disk(web, format):
    write_shards(web.folder, UNEVEN, format)
    data, local = stream(web), imfeed.load(web.folder, "train")
    fields = ("image", "label", "id", *["caption"] * (format != "tfrecord"))
    arguments = {"batch_size": 16, "seed": 3, "fields": fields, "transforms": AUGMENTED}
    loaders = imfeed.Loader(data, shuffle=True, **arguments), imfeed.Loader(local, shuffle="shards", **arguments)
    for _ in range(2):
        assert_same(*loaders)
    assert_same([loaders[0].batch(5, 4)], [loaders[1].batch(5, 4)])
    assert_same(imfeed.Loader(data, **arguments), imfeed.Loader(local, **arguments))


def test_each_sample_comes_once_with_its_own_pixels_and_fields(web):
    indexed(web, UNEVEN)
    fields = ("image", "label", "id", "caption", "half", "path")
    batches = list(imfeed.Loader(stream(web), 32, shuffle=True, fields=fields, dtype="uint8"))
    images, labels, ids, captions, halves, paths = map(np.concatenate, zip(*batches, strict=True))
    assert sorted(ids) == list(range(sum(UNEVEN)))
    np.testing.assert_array_equal(images, [pixels(number) for number in ids])
    np.testing.assert_array_equal([labels, halves], [ids % CLASSES, ids / 2])
    assert list(captions) == [f"number {number}" for number in ids]
    assert paths[ids == 9] == f"{web.url}/train-00001-of-00018.tar/9.png"
    assert set(Counter(web.shards()).values()) == {1}


@pytest.mark.parametrize(("format", "spills"), [("webdataset", False), ("gzip", True), ("parquet", True)])
def test_the_smallest_cache_that_is_accepted_serves_and_is_never_exceeded(web, monkeypatch, format, spills):
    if spills:  # as large shards do, they are unpacked into their slots
        monkeypatch.setattr(remote_shards, "_UNPACKED_IN_MEMORY", 0)
        monkeypatch.setattr("imfeed.io.storage.shard_cache._LEAST_ROOM", 600)
    indexed(web, UNEVEN * 2, format)
    local = list(imfeed.Loader(imfeed.load(web.folder, "train"), 4, shuffle="shards"))
    size, entries = needed_size(web, batch_size=4, shuffle=True), set(home().glob("cache/*"))
    with pytest.raises(ValueError, match=f"needs cache_size={size}"):
        next(iter(imfeed.Loader(stream(web, cache_size=size - 1), 4, shuffle=True)))
    assert not web.shards()

    kept, streamed = [], []
    web.tamper = lambda _: kept.append(bytes_kept())
    for batch in imfeed.Loader(stream(web, cache_size=size), 4, shuffle=True):
        kept.append(bytes_kept())
        streamed.append(batch)
    assert_same(streamed, local)
    assert size / 4 < max(kept) <= size
    assert set(Counter(web.shards()).values()) == {1}
    assert set(home().glob("cache/*")) == entries
    assert format != "parquet" or list(home().glob("streams/*/*/rows-*"))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("format", ["webdataset", "parquet", "tfrecord"])
def test_an_evicted_shard_is_not_left_mapped_where_it_would_still_take_space(web, format):
    indexed(web, [10] * 40, format)
    data = stream(web, cache_size=needed_size(web, batch_size=4, shuffle=True))
    gc.disable()
    try:
        for _ in imfeed.Loader(data, 4, shuffle=True):
            maps = Path("/proc/self/maps").read_text().splitlines()
            assert len({line.split()[-2] for line in maps if f"{home()}/streams" in line and "(deleted)" in line}) <= 2
    finally:
        gc.enable()


@pytest.mark.parametrize("ending", [{}, {"drop_last": True}, {"pad_last": True}])
def test_ranks_make_the_same_global_batches_at_any_world_size(web, monkeypatch, ending):
    indexed(web, UNEVEN)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    data, mixing = stream(web), [*AUGMENTED, T.MixUp(1.0)]

    def epoch(world_size):
        arguments = {"shuffle": True, "lanes": 4, "transforms": mixing, "fields": ("image", "label", "id", "mask")}
        ranks = (
            list(imfeed.Loader(data, 24 // world_size, rank=rank, world_size=world_size, **arguments, **ending))
            for rank in range(world_size)
        )
        steps = ([np.concatenate(field) for field in zip(*step, strict=True)] for step in zip(*ranks, strict=True))
        return [[field[step[-1]] for field in step] for step in steps]

    whole = epoch(1)
    assert len(set(np.concatenate([step[2] for step in whole]))) == (168 if "drop_last" in ending else sum(UNEVEN))
    for world_size in (2, 3):
        assert_same(epoch(world_size), whole)


@pytest.mark.parametrize("machines", [2, 4])
def test_each_machine_fetches_little_more_than_its_share(web, monkeypatch, tmp_path, machines):
    indexed(web, [6, 9, 7, 8] * 16 + [3])
    for rank in range(machines):
        web.sent.clear()
        data = stream(web, f"@{rank}/train-{{00000..00064}}-of-00065.tar", cache_size="600kB")
        mixing = [T.CutMix(1.0)]
        list(imfeed.Loader(data, 16 // machines, shuffle=True, transforms=mixing, rank=rank, world_size=machines))
        assert 65 / machines - 3 < len(web.shards()) <= 1.35 * 65 / machines


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batch_size": 4, "world_size": 3, "shuffle": True}, r"up to 3\.00× its share .* cannot share 2 lanes"),
        ({"batch_size": 4, "world_size": 2}, r"up to 2\.00× .* cannot share 1 lane evenly"),
        ({"batch_size": 3, "world_size": 2, "lanes": 4}, "4 lanes do not divide the global batch of 6"),
        ({"batch_size": 1, "world_size": 16, "lanes": 16, "drop_last": True}, "18 shards are few for 16 machines"),
    ],
)
def test_a_warning_says_what_a_bad_fit_costs(web, arguments, message):
    indexed(web, UNEVEN)
    with pytest.warns(imfeed.DataWarning, match=message):
        next(iter(imfeed.Loader(stream(web), rank=0, **arguments)))


@pytest.mark.parametrize("stop", [3, 14, 21])
def test_resuming_fetches_no_shard_that_was_used_up(web, stop):
    indexed(web, UNEVEN)
    loader = imfeed.Loader(stream(web, "@first/"), 8, shuffle=True, lanes=4, fields=("image", "id"), seed=5)
    batches = iter(loader)
    list(islice(batches, stop))
    state, rest = json.loads(json.dumps(loader.state_dict())), list(batches)
    assert (state["version"], state["lanes"], state["shuffle"]) == (3, 4, "shards")

    web.sent.clear()
    resumed = imfeed.Loader(stream(web), 8, shuffle=True, fields=("image", "id"))
    resumed.load_state_dict(state)
    assert_same(resumed, rest)
    left = set(np.concatenate([batch.id for batch in rest]))
    wanted = [shard for shard, numbers in enumerate(numbers_by_shard(UNEVEN)) if left & set(numbers)]
    assert web.shards() == [f"train-{shard:05}-of-00018.tar" for shard in wanted]
    assert_same(resumed, loader)


def test_a_state_is_refused_where_the_order_would_differ(web):
    indexed(web, UNEVEN)
    data = stream(web)
    loader = imfeed.Loader(data, 8, shuffle=True)
    next(iter(loader))
    with pytest.raises(ValueError, match="mid-epoch with lanes=2"):
        imfeed.Loader(data, 8, shuffle=True, lanes=4).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="belongs to other data"):
        imfeed.Loader(data.split(0.2)[0], 8, shuffle=True).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="shuffle='shards'"):
        imfeed.Loader(data, 8).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="damaged: its 'lanes' is 0"):
        loader.load_state_dict(loader.state_dict() | {"lanes": 0})


def test_a_stand_in_comes_from_the_bad_samples_own_shard(web):
    for shard, numbers in enumerate(numbers_by_shard([6] * 16)):
        images = (b"broken" if number % 25 == 3 else png(pixels(number)) for number in numbers)
        members = [[(f"{n}.png", image), (f"{n}.cls", b"%d" % shard)] for n, image in zip(numbers, images, strict=True)]
        write_tar(web.folder / f"train-{shard:03}.tar", [each for pair in members for each in pair])
    arguments = {"batch_size": 8, "shuffle": "shards", "fields": ("image", "label", "id", "mask"), "threads": 0}
    loader = imfeed.Loader(stream(web, on_error="skip"), **arguments)
    with pytest.warns(imfeed.DataWarning, match="Skipped a sample"):
        batches, local = (
            list(loader),
            list(imfeed.Loader(imfeed.load(web.folder, "train", on_error="skip"), **arguments)),
        )
    assert_same(batches, local)
    assert sorted(loader.skipped) == [3, 28, 53, 78]
    assert sorted(np.concatenate([batch.label[~batch.mask] for batch in batches])) == [0, 4, 8, 13]


def test_masks_and_objects_stream_with_their_images(web):
    for shard, numbers in enumerate(numbers_by_shard([5] * 6)):
        members = []
        for n in numbers.tolist():
            document = json.dumps({"objects": [{"bbox": [1, 1, 2 + n % 4, 3], "label": n % 3}]}).encode()
            members += [
                (f"{n}.png", png(pixels(n))),
                (f"{n}.seg.png", png(noise(8, 8, seed=n) % 5)),
                (f"{n}.json", document),
            ]
        write_tar(web.folder / f"train-{shard:03}.tar", members)
    options = {"box_format": "xywh", "classes": ["a", "b", "c"]}
    arguments = {"shuffle": "shards", "transforms": AUGMENTED, "fields": ("image", "segmentation", "objects")}
    both = (
        imfeed.Loader(data, 4, **arguments)
        for data in (stream(web, **options), imfeed.load(web.folder, "train", **options))
    )
    for one, other in zip(*both, strict=True):
        np.testing.assert_equal(tuple(one), tuple(other))


def test_masks_that_shards_would_number_differently_are_refused(web):
    for shard, colour in enumerate([(255, 0, 0), (0, 255, 0)]):
        mask = png((noise(8, 8, 1) % 2 * colour).astype(np.uint8))
        write_tar(web.folder / f"train-{shard:03}.tar", [(f"{shard}.png", png(pixels(0))), (f"{shard}.seg.png", mask)])
    data = stream(web, format="webdataset")
    assert len(list(imfeed.Loader(data, 1))) == 2
    with pytest.raises(imfeed.DataError, match=r"'segmentation' means another thing in http.*train-001\.tar"):
        list(imfeed.Loader(data, 1, fields=("image", "segmentation")))


@pytest.mark.parametrize("field", ["objects", "segmentation"])
def test_names_and_colours_get_no_other_numbers_in_another_split_or_after_resuming(web, field):
    held = {"train-0": [0, 1, 0, 1], "train-1": [1, 1], "test-0": [1, 1], "val-0": [1, 0]}
    for shard, classes in held.items():
        members = []
        for n, own in enumerate(classes):
            document = json.dumps({"objects": [{"bbox": [1, 1, 2, 3], "label": ["ant", "bee"][own]}]}).encode()
            mask = png(np.full((8, 8, 3), [(0, 255, 0), (255, 0, 0)][own], np.uint8))
            members += [(f"{n}.png", png(pixels(n))), (f"{n}.seg.png", mask), (f"{n}.json", document)]
        write_tar(web.folder / f"{shard}.tar", members)

    def loader(split, **options):
        data = imfeed.load(f"{web.url}/", split, stream=True, format="webdataset", box_format="xywh", **options)
        return imfeed.Loader(data, 2, fields=("image", field))

    def numbers(batch):
        return [int((each["labels"] if field == "objects" else each).max()) for each in batch[1]]

    assert numbers(next(iter(loader("val")))) == [1, 0]
    for first_batch in (lambda: next(iter(loader("test"))), lambda: loader("train").batch(0, 2)):
        with pytest.raises(imfeed.DataError, match=r"means another thing in .* than in .*train-0\.tar"):
            first_batch()
    if field == "objects":
        assert numbers(next(iter(loader("test", classes=["ant", "bee"])))) == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": "balanced"}, "weights choose among all samples, which streamed data cannot"),
        ({"buckets": [(8, 8)], "transforms": [T.ToBucket()]}, "buckets choose among all samples"),
        ({"shuffle": "blocks"}, 'Pass shuffle="shards"'),
        ({"lanes": 0}, "lanes must be at least 1"),
        ({"lanes": 500}, "has only 178 samples"),
    ],
)
def test_what_needs_all_samples_is_refused_before_any_is_fetched(web, arguments, message):
    indexed(web, UNEVEN)
    with pytest.raises(ValueError, match=message):
        imfeed.Loader(stream(web), 4, **arguments)
    assert not web.shards()


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("change", ["content", "size", "gone", "unreachable"])
def test_a_shard_that_changed_or_is_unreachable_is_named_after_the_batches_before_it(web, has_manifest, change):
    (indexed if has_manifest else lambda web, counts: write_shards(web.folder, counts))(web, [10] * 6)
    (web.folder / "sizes.json").write_text(json.dumps({path.name: 10 for path in web.folder.glob("*.tar")}))
    loader, path = imfeed.Loader(stream(web), 5), web.folder / "train-00004-of-00006.tar"
    if change == "unreachable":
        web.tamper = lambda handler: path.name in handler.path and handler.reply(b"", 503)
    elif change == "gone":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes().replace(b"number", b"NUMBER") + bytes(512 * (change == "size")))
        os.utime(path, (0, 1_000_000))
    delivered = []
    with pytest.raises((imfeed.DataError, OSError), match=f"{web.url}/{path.name}") as failure:
        delivered.extend(loader)
    assert len(delivered) == 8
    assert ("was changed" in str(failure.value)) == (change in ("content", "size"))


def test_a_shard_that_failed_long_before_it_was_due_is_tried_again(web):
    indexed(web, [10] * 4)
    web.tamper = lambda handler: "00003-of" in handler.path and handler.reply(b"", 503)
    batches = iter(imfeed.Loader(stream(web), 5, threads=0))
    next(batches)
    while sum("00003-of" in path for _, path in web.requests) < 3:
        time.sleep(0.01)
    time.sleep(0.2)
    web.tamper = lambda _: False
    assert len(list(batches)) == 7


def test_loaders_share_the_cache_and_one_without_room_does_not_wait_for_ever(web, monkeypatch):
    monkeypatch.setattr(remote_shards, "PATIENCE_SECONDS", 1.0)
    indexed(web, [10] * 15)
    size = needed_size(web, batch_size=4, shuffle=True)
    local = imfeed.load(web.folder, "train")
    for extra_size in (size // 2, 0):
        data = stream(web, cache_size=size + extra_size)
        training = iter(imfeed.Loader(data, 4, shuffle=True))
        first = next(training)
        if extra_size:  # what was only fetched ahead gives way
            assert_same(imfeed.Loader(data, 4), imfeed.Loader(local, 4))
        else:
            time.sleep(0.3)
            with pytest.raises(TimeoutError, match=r"\.tar finds no room"):
                list(imfeed.Loader(data, 4))
        assert_same([first, *training], imfeed.Loader(local, 4, shuffle="shards"))


def test_a_pass_that_is_left_lets_go_of_its_shards_and_threads(web):
    indexed(web, UNEVEN)
    next(iter(imfeed.Loader(stream(web), 4, shuffle=True)))
    for thread in threading.enumerate():
        if thread.name == "imfeed-shards":
            thread.join(20)
    assert "streamed" in CliRunner().invoke(main, ["cache"]).output
    CliRunner().invoke(main, ["cache", "clear", web.url])
    assert bytes_kept() < 100


def test_a_loader_pickles_explains_and_shows_itself(web):
    indexed(web, UNEVEN)
    loader = imfeed.Loader(stream(web), 8, shuffle=True, transforms=AUGMENTED)
    assert "18 shards shuffled and dealt to lanes=2" in loader.explain()
    assert loader.show().size > (100, 100)
    assert_same(pickle.loads(pickle.dumps(loader)), loader.replace(threads=0))


@pytest.mark.parametrize(("ranks", "lanes"), [(2, 4), (4, 2), (3, 4)])
def test_the_ranks_of_a_machine_share_the_smallest_cache_that_is_accepted(web, monkeypatch, ranks, lanes):
    indexed(web, UNEVEN * 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    arguments = {"batch_size": 12 // ranks, "shuffle": True, "lanes": lanes, "world_size": ranks, "fields": ("id",)}
    size = needed_size(web, rank=0, **arguments)
    loaders = [imfeed.Loader(stream(web, cache_size=size), rank=rank, **arguments) for rank in range(ranks)]
    barrier = threading.Barrier(ranks, timeout=60)

    def epoch(loader):
        return [(batch.id, barrier.wait(), bytes_kept()) for batch in loader]

    with ThreadPoolExecutor(ranks) as pool:
        ids, _, kept = zip(*(step for steps in pool.map(epoch, loaders) for step in steps), strict=True)
    assert sorted(np.concatenate(ids)) == list(range(2 * sum(UNEVEN)))
    assert max(kept) <= size
    assert len(web.shards()) <= 1.35 * 36


def test_a_forked_child_goes_on_with_the_pass(web):
    indexed(web, UNEVEN)
    code = """
        import os, sys, imfeed
        data = imfeed.load(sys.argv[1], "train", stream=True)
        batches = iter(imfeed.Loader(data, 8, shuffle=True, fields=("id",)))
        ids = list(next(batches).id)
        child = os.fork()
        if child:
            os.waitpid(child, 0)
        print(sorted(ids + [each for batch in batches for each in batch.id]) == list(range(len(data))), flush=True)
    """
    assert run_python(code, f"{web.url}/").split() == ["True", "True"]


def test_a_silent_server_holds_up_neither_ctrl_c_nor_the_exit(web):
    indexed(web, [4] * 3)
    asked, done = threading.Event(), threading.Event()
    web.tamper = lambda handler: handler.path.endswith(".tar") and (asked.set(), done.wait(), True)
    code = "import sys, imfeed; list(imfeed.Loader(imfeed.load(sys.argv[1], 'train', stream=True)))"
    process = start_python(code, f"{web.url}/")
    try:
        asked.wait(60)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in finish(process, timeout=30)[2]
    finally:
        done.set()
