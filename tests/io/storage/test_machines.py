"""Machines that share IMFEED_HOME, and systems that cannot delete a mapped file."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed.io.storage.cache import cache_folder, cached, existing
from imfeed.io.storage.inventory import items

from image_files import write_images

DAY = 24 * 3600


@pytest.fixture
def on(monkeypatch):
    return lambda machine: monkeypatch.setattr("socket.gethostname", lambda: machine)


@pytest.fixture
def days_pass(monkeypatch):
    def shift(days):
        for path in cache_folder().rglob("*"):
            os.utime(path, (path.stat().st_mtime - days * DAY,) * 2)

    return shift


def build(version, content=b"x", subject="data", **options):
    return cached("kind", subject, version, lambda file: {"size": file.write(content)}, **options)


def on_disk(subject="data"):
    return sorted(item.path for item in items() if item.subject == subject)


def test_machines_with_their_own_copies_of_the_data_keep_their_caches(tmp_path, on):
    for seed, machine in enumerate(("ant", "bee")):
        write_images(tmp_path / machine, ["a/1.png", "a/2.png"], seed=seed)
    seen = []
    for machine in ("ant", "bee", "ant", "bee"):
        on(machine)
        expected = imfeed.load(tmp_path / machine, "train").arrays()[0]
        (tmp_path / machine).rename(tmp_path / "data")
        np.testing.assert_array_equal(imfeed.load(tmp_path / "data", "train").cache().arrays()[0], expected)
        (tmp_path / "data").rename(tmp_path / machine)
        seen.append({(path.name, path.stat().st_mtime_ns) for path in cache_folder().glob("decoded-*")})
    assert seen[0] < seen[1] == seen[2] == seen[3]


def test_a_version_goes_at_once_unless_another_machine_has_opened_it(on):
    on("ant")
    build(1)
    second = build(2).file.path
    assert on_disk() == [second]
    on("bee"), existing("kind", "data", 2), on("ant")
    assert sorted([second, build(3).file.path]) == on_disk()


def test_any_build_removes_versions_that_no_machine_has_opened_for_a_month(on, days_pass, monkeypatch):
    monkeypatch.setattr("imfeed.io.storage.cache._listings", forgetful := {})
    on("ant"), build(1), build(1, subject="alone"), on("bee"), build(2)
    for count, subject in ((2, "other"), (1, "third")):
        days_pass(20), forgetful.clear()
        used = build(2).file.path
        build(1, subject=subject)
        assert (len(on_disk()), used.exists(), len(on_disk("alone"))) == (count, True, 1)
    assert len(list(cache_folder().glob(".machines/*"))) == len(items())


def test_a_long_run_keeps_its_version(on, days_pass, monkeypatch):
    on("ant")
    entry = build(1)
    for mark in cache_folder().glob(".machines/*/*"):
        os.utime(mark, (1e9, 1e9))
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 2 * DAY)
        patch.setattr("imfeed.io.storage.machines._next_renewal", 0)
        entry.file.check_unchanged()
    on("bee"), build(2)
    assert entry.file.path.exists()


def longer_than(size):
    return {"suffices": lambda entry: len(entry.content) > size}


def test_an_entry_that_another_machine_uses_is_not_replaced_under_its_name(on):
    on("ant")
    first = build(1).file.path
    on("bee")
    for size in (1, 2, 3):
        assert len(build(1, bytes(size + 1), **longer_than(size)).content) == size + 1
        assert len(existing("kind", "data", 1).content) == size + 1
    assert (first.read_bytes()[:1], len(on_disk())) == (b"x", 2)


def test_rebuilding_where_a_mapped_file_can_be_neither_deleted_nor_replaced(monkeypatch):
    def as_on_windows(call):
        def refusing(*paths, **named):
            if Path(paths[-1]) == held:
                error = PermissionError(13, "It is being used by another process", str(held))
                error.winerror = 32
                raise error
            return call(*paths, **named)

        return refusing

    held = build(1).file.path
    for name in ("unlink", "replace"):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    assert [item.remove() for item in items()] == [False]
    assert build(1, b"xy", **longer_than(1)).content.tobytes() == b"xy"
    assert build(1, b"never built", **longer_than(1)).content.tobytes() == b"xy"
    assert build(2, b"z").content.tobytes() == b"z"
    held = None
    monkeypatch.setattr("imfeed.io.storage.cache._listings", {})
    assert [build(3).file.path] == on_disk()
