"""Fetching one file from servers that misbehave."""

import asyncio
import json
import signal
import sys
import threading
import time
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest

import imfeed
from imfeed.io.remote import failures, file_systems
from imfeed.io.remote.address import Address
from imfeed.io.remote.client import Client

from stand_ins import PACKAGES, stand_in
from support import finish, noise, start_python

CONTENT = noise(5000).tobytes()
only_web = pytest.mark.parametrize("server", ["http"], indirect=True)


@pytest.fixture(params=PACKAGES)
def server(request, monkeypatch):
    with stand_in(request.param, monkeypatch, {"a.tar": CONTENT, "b.tar": CONTENT}) as state:
        monkeypatch.setattr(failures, "PAUSES", (0, 0, 0))
        state.slept = []
        if state.scheme == "gs":  # these two pause between attempts of their own
            monkeypatch.setattr("gcsfs.retry.asyncio", SimpleNamespace(sleep=lambda _: asyncio.sleep(0)))
        if state.scheme == "hf":
            monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=state.slept.append))
        yield state


@pytest.fixture
def impatient(server, monkeypatch):
    monkeypatch.setattr(file_systems, "_SILENCE_SECONDS", 0.5)
    if server.scheme == "s3":
        server.options["config_kwargs"] = {"read_timeout": 0.5}
    if server.scheme == "hf":
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT", 0.5)


class Pauses(threading.Event):
    """A `stop` that notes each pause instead of making it."""

    def __init__(self, slept):
        super().__init__()
        self.wait = slept.append


def fetched(server, after_look=lambda: None, stop=None):
    client, path, steps = Client(server.options), Path("fetched/a.tar").absolute(), []
    file = client.look(Address.of(f"{server.top}/a.tar"))
    after_look()
    try:
        client.fetch(file, path, steps.append, stop or threading.Event())
    finally:
        assert list(path.parent.glob("*")) == [path] * path.exists()
    return path.read_bytes() if path.exists() else None


def in_turn(server, *faults):
    """The next downloads meet these faults."""
    left = list(faults)
    server.tamper = lambda handler: handler.is_download and left and left.pop(0)(handler)
    return left


def half(handler):
    return handler.reply(CONTENT[:2500], length=len(CONTENT))


FAULTS = {
    "silence": lambda handler: handler.stall(),
    "silence in the body": lambda handler: half(handler) and handler.stall(),
    "reset": lambda handler: handler.reset(),
    "reset in the body": lambda handler: half(handler) and handler.reset(),
    "short body": half,
    "429": lambda handler: handler.reply(b"", 429),
    "503": lambda handler: handler.reply(b"", 503),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_passes_is_survived(server, impatient, fault):
    left = in_turn(server, *[FAULTS[fault]] * (1 if "silence" in fault else 2))
    assert (fetched(server), left) == (CONTENT, [])


@pytest.mark.parametrize("fault", ["reset", "short body", "429", "503"])
def test_a_fault_that_stays_is_an_error_that_names_the_file(server, fault):
    server.tamper = lambda handler: handler.is_download and FAULTS[fault](handler)
    with pytest.raises(ConnectionError, match=f"{server.top}/a.tar could not be fetched"):
        fetched(server)


def test_a_listing_that_stalls_is_asked_for_again(server, impatient):
    mark, answered = "/tree/" if server.scheme == "hf" else "a.tar", []
    server.tamper = lambda handler: mark in handler.path and not server.stalled.is_set() and handler.stall()
    server.tamper = lambda handler, stall=server.tamper: stall(handler) and not answered.append(handler)
    assert (fetched(server), server.stalled.is_set(), answered) == (CONTENT, True, [])


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_obeyed(server, status):
    in_turn(server, lambda handler: handler.reply(b"", status, Retry_After=40))
    assert fetched(server, stop=Pauses(server.slept)) == CONTENT
    assert server.slept == [pytest.approx(40.5, abs=0.5)]


@only_web
def test_pauses_grow_and_retry_after_may_be_a_date_or_nonsense_or_too_long(server, monkeypatch):
    monkeypatch.setattr(failures, "PAUSES", (1, 4, 16))
    values = ("soon", "-5", formatdate(time.time() + 200, usegmt=True))
    in_turn(server, *(lambda handler, value=value: handler.reply(b"", 503, Retry_After=value) for value in values))
    assert fetched(server, stop=Pauses(server.slept)) == CONTENT
    assert server.slept == pytest.approx([1, 4, 216], rel=0.25)
    in_turn(server, lambda handler: handler.reply(b"", 429, Retry_After=3600))
    with pytest.raises(ConnectionError, match=r"a\.tar could not be fetched: HTTP 429.* wait 3,600 seconds"):
        fetched(server)


@only_web
def test_stop_ends_a_pause(server):
    stop = threading.Event()
    in_turn(server, lambda handler: stop.set() or handler.reply(b"", 429, Retry_After=290))
    assert (fetched(server, stop=stop), server.sent) == (None, [])


@pytest.mark.parametrize("new", [CONTENT[::-1], CONTENT[:99], CONTENT * 2], ids=["same size", "shorter", "longer"])
def test_a_file_that_changed_after_it_was_listed_is_refused(server, new):
    with pytest.raises(imfeed.DataError, match=f"{server.top}/a.tar was changed on the server"):
        fetched(server, lambda: server.files.update({"a.tar": new}))
    assert server.sent == ["a.tar"]


@only_web
@pytest.mark.parametrize(
    ("location", "asked"),
    [("/s/a%7Eb%2Cc?sig=x%2Fy%3D&t=1%3A2", "/s/a%7Eb%2Cc?sig=x%2Fy%3D&t=1%3A2"), ("/s/a b\xc3\xa9", "/s/a%20b%C3%A9")],
)
def test_a_redirect_is_followed_as_it_is_spelt(server, location, asked):
    def redirect(handler):
        if handler.path == "/a.tar":
            return handler.reply(b"", 302, Location=location)
        return handler.reply(CONTENT, 200 if handler.path == asked else 403)

    server.tamper = redirect
    assert fetched(server) == CONTENT


@only_web
@pytest.mark.parametrize(
    ("lengths", "is_kept"),
    [([5000, 5000], True), ([70, 5000, 5000], True), ([5000, 70, 70, 5000], True), ([9, 0, 70, 800], False)],
)
def test_a_body_of_no_announced_length_must_come_twice(server, lengths, is_kept):
    server.tamper = lambda handler: handler.reply(b"", length=False)

    def cut():
        left = list(lengths)
        server.tamper = lambda handler: handler.reply(CONTENT[: left.pop(0)], length=False)

    if is_kept:
        assert fetched(server, cut) == CONTENT
    else:
        with pytest.raises(ConnectionError, match=r"a\.tar could not be fetched: the server announces no size"):
            fetched(server, cut)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize(("server", "names"), [("http", "a"), ("http", "{a,b}"), ("hf", "{a,b}")], indirect=["server"])
def test_ctrl_c_does_not_wait_for_a_silent_server(server, names):
    server.tamper = lambda handler: handler.is_download and FAULTS["silence in the body"](handler)
    code = """
        import json, signal, sys, imfeed
        signal.signal(signal.SIGINT, signal.default_int_handler)
        imfeed.load(sys.argv[1], storage_options=json.loads(sys.argv[2]))
    """
    process = start_python(code, f"{server.top}/{names}.tar", json.dumps(server.options))
    assert server.stalled.wait(100)
    process.send_signal(signal.SIGINT)
    status, _, errors = finish(process, timeout=40)
    assert (status, "KeyboardInterrupt" in errors) == (-signal.SIGINT, True)
