"""Workers end wherever Ctrl-C interrupts a pass."""

import gc
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

import imfeed
from imfeed.runtime.threads import Job, work_ahead

from support import numbered

SCHEDULING = {"threads.py", "work_queue.py", "epochs.py", "threading.py", "contextlib.py", "_weakrefset.py"}


def interrupt_at_a_new_place(one_pass, tried):
    """Raise KeyboardInterrupt at the first call, line or return that is not in `tried`, and return that place.

    A place's first two visits count apart, since the second thread or job finds the first one under way.
    """
    visits, chosen = Counter(), []

    def trace(frame, event, _):
        if (file := Path(frame.f_code.co_filename).name) not in SCHEDULING:
            return None
        visits[place := (file, frame.f_code.co_name, frame.f_lineno, event)] += 1
        if event != "exception" and (visit := (*place, min(visits[place], 2))) not in tried:
            chosen.append(visit)
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    with suppress(KeyboardInterrupt):
        sys.settrace(trace)
        try:
            one_pass()
        finally:
            sys.settrace(previous)
    return chosen[0] if chosen else None


@pytest.fixture
def no_collector():
    """Workers must not have to wait for the garbage collector."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("consume", [list, next], ids=["whole", "abandoned"])
@pytest.mark.parametrize("kind", ["stored", "decoded"])
def test_no_worker_outlives_an_interrupt_anywhere_in_a_pass(kind, consume, monkeypatch, no_collector):
    data = numbered(6) if kind == "stored" else imfeed.from_sequence(list(numbered(6)), thread_safe=True)
    loader = imfeed.Loader(data, 2, threads=2)
    expected = [batch.image.tobytes() for batch in loader]
    ignored = set()  # Python cannot raise from a finaliser
    monkeypatch.setattr(sys, "unraisablehook", lambda report: ignored.add(report.exc_type))
    before, tried = set(threading.enumerate()), set()
    while place := interrupt_at_a_new_place(lambda: consume(iter(loader)), tried):
        tried.add(place)
        for worker in set(threading.enumerate()) - before:
            assert worker._started.wait(10), f"a worker never started after an interrupt at {place}"
            worker.join(10)
            assert not worker.is_alive(), f"a worker outlived an interrupt at {place}"
    assert {"submit", "stop", "work_ahead", "join"} <= {function for _, function, *_ in tried}
    assert ignored <= {KeyboardInterrupt}
    assert [batch.image.tobytes() for batch in loader] == expected


def test_a_thread_that_cannot_start_is_an_error_for_the_consumer(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(RuntimeError, match="can't start"):
        next(work_ahead([Job([int], list)], 1, consumer_works=False))
