"""A mapped file that is cut short while an epoch reads it."""

import signal
import sys

import numpy as np
import pytest

from support import finish, start_python

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows lets nobody shorten a mapped file")

EPOCH = """
import faulthandler, os, resource, signal, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
exec(sys.argv[2])
import imfeed
untouched, data = imfeed.load("other.npy", "train"), imfeed.load("images.npy", "train")
exec(sys.argv[3])
for batch in imfeed.Loader(data, 16, shuffle=True, threads=int(sys.argv[1])):
    os.truncate("images.npy", 0)
"""


def outcome(threads=0, before="", after=""):
    np.save("images.npy", np.ones((4000, 64, 64, 3), np.uint8)), np.save("other.npy", np.ones((2, 8, 8, 3), np.uint8))
    return finish(start_python(EPOCH, threads, before, after, PYTHONFAULTHANDLER=""))


@pytest.mark.parametrize("threads", [0, 3])
def test_the_file_is_named_once(threads):
    status, _, errors = outcome(threads)
    assert (status, errors.count("images.npy was cut short"), "other.npy" in errors) == (-signal.SIGBUS, 1, False)


def test_a_handler_of_the_programs_own_stays():
    own = "signal.signal(signal.SIGBUS, lambda *_: sys.exit(7))"
    assert outcome(before=own, after="data[0]; signal.raise_signal(signal.SIGBUS)") == (7, "", "")
    status, _, errors = outcome(before="faulthandler.enable()")
    assert (status, "Fatal Python error: Bus error" in errors, "cut short" in errors) == (-signal.SIGBUS, True, False)


def test_a_bus_error_with_another_cause_still_kills_and_blames_no_file():
    assert outcome(after="data[0]; signal.raise_signal(signal.SIGBUS)") == (-signal.SIGBUS, "", "")


def test_a_thread_that_holds_the_gil_and_waits_for_the_one_that_faults_does_not_hang():
    before = "from imfeed.io.storage import bus_errors; bus_errors._PATIENCE_SECONDS = 1"
    after = """
import ctypes
signal.signal(signal.SIGALRM, print), data[0]
libc, thread = ctypes.PyDLL(None), ctypes.c_void_p()  # its calls keep the GIL
libc.pthread_create(ctypes.byref(thread), None, libc["raise"], ctypes.c_void_p(int(signal.SIGBUS)))
libc.pthread_join(thread, None)
"""
    assert outcome(before=before, after=after)[0] == -signal.SIGALRM
