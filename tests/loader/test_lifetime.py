"""No hang and no leak: errors, break, Ctrl-C, exit and fork."""

import os
import signal
import textwrap
import threading
import tracemalloc

import pytest

import imfeed
from imfeed import transforms as T

from support import finish, noise, numbered, run_python, start_python

SETUP = """
import os, sys, time, numpy as np, imfeed
images = np.random.default_rng(0).integers(0, 256, (4000, 32, 32, 3), np.uint8)
data = imfeed.from_arrays(images) if sys.argv[1] == "stored" else imfeed.from_sequence([(image, 0) for image in images])
loader = imfeed.Loader(data, 64, transforms=[imfeed.transforms.RandomCrop(32, 4)], shuffle=True, threads=2)
"""
both_kinds = pytest.mark.parametrize("kind", ["stored", "decoded"])
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


class Faulty:
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        if index == 42:
            raise ZeroDivisionError("mine")
        return noise(4, 4, 3), index


@pytest.mark.parametrize(("threads", "batch_size"), [(0, 10), (3, 10), (1, 1)])
def test_a_workers_error_reaches_the_caller_at_its_own_batch(threads, batch_size):
    before, delivered = threading.active_count(), []
    loader = imfeed.Loader(imfeed.from_sequence(Faulty()), batch_size, threads=threads)
    with pytest.raises(ZeroDivisionError, match="item 42 of the Faulty"):
        delivered.extend(loader)
    assert (len(delivered), loader.state_dict()["delivered"], threading.active_count()) == (
        42 // batch_size,
        42 - 42 % batch_size,
        before,
    )


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
@both_kinds
def test_break_leaks_no_thread_file_or_memory(kind):
    data = numbered(300, size=32)
    data = data if kind == "stored" else imfeed.from_sequence(list(data))
    loader = imfeed.Loader(data, 16, transforms=[T.RandomCrop(32, 4)], shuffle=True, threads=2)

    def after(passes):
        for _ in range(passes):
            next(iter(loader))
        return threading.active_count(), len(os.listdir("/proc/self/fd")), tracemalloc.get_traced_memory()[0]

    threads = threading.active_count()
    tracemalloc.start()
    try:
        early, late = after(10), after(200)
    finally:
        tracemalloc.stop()
    assert late[:2] == (threads, early[1])
    assert late[2] - early[2] < 2e6


@both_kinds
def test_exit_with_a_live_iterator_shows_only_the_users_traceback(kind):
    status, _, errors = finish(start_python(SETUP + "kept = iter(loader); next(kept); raise KeyError('mine')", kind))
    assert (status, errors.count("Traceback"), errors.splitlines()[-1]) == (1, 1, "KeyError: 'mine'")


@posix
@both_kinds
def test_ctrl_c(kind):
    code = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for step, _ in enumerate(loader.forever()):
            if step == 5:
                print(flush=True)
    """
    process = start_python(SETUP + textwrap.dedent(code), kind)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    status, _, errors = finish(process)
    assert status != 0
    assert errors.splitlines()[-1] == "KeyboardInterrupt"


def test_a_thread_stuck_in_the_users_code_does_not_hold_up_the_exit():
    code = """
        import threading, time, numpy as np, imfeed
        stuck, batches = threading.Event(), None
        class Slow:
            def __len__(self): return 999
            def __getitem__(self, index):
                if index >= 2 and threading.current_thread() is not threading.main_thread():
                    stuck.set()
                    time.sleep(1000)
                if index >= 2 and batches:  # the main thread must leave some work for the other
                    stuck.wait(60)
                return np.zeros((2, 2), np.uint8), 0
        batches = iter(imfeed.Loader(imfeed.from_sequence(Slow(), thread_safe=True), 2, threads=1))
        next(batches)
        print(stuck.wait(60))
    """
    assert run_python(code).strip() == "True"


@posix
@both_kinds
def test_after_fork_the_child_can_go_on_with_a_live_pass_and_start_another(kind):
    code = """
        expected = [loader.batch(epoch, step).image.tobytes() for epoch in (0, 1) for step in range(len(loader))]
        batches = iter(loader)
        seen = [next(batches).image.tobytes() for _ in range(3)]
        child = os.fork()
        seen += [batch.image.tobytes() for each in (batches, loader) for batch in each]
        assert seen == expected
        if child:
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(SETUP + textwrap.dedent(code), kind).strip() == "0"
