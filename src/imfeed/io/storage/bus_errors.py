"""Says why the process dies, when it reads the part of a map that its file has lost.

A handler from the `signal` module runs only after the faulting instruction is done, which it never is. So this one is
given to the C library, and only if the program has none of its own.
"""

import ctypes
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable

from imfeed.core.printing import printable

_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


@functools.cache
def explain_bus_errors(changed_files: Callable[[], Iterable[object]]) -> None:
    if sys.platform == "win32":  # it lets nobody shorten a mapped file
        return
    libc, dying = ctypes.CDLL(None), threading.Lock()
    action = (ctypes.c_void_p * 64)()  # room for any `struct sigaction`, which begins with the handler
    if libc.sigaction(signal.SIGBUS, None, action) or action[0]:
        return

    def explain(number: int) -> None:
        dying.acquire()  # other threads that fault wait here for the end
        try:
            for file in changed_files():
                os.write(2, _message(file).encode())
        finally:
            libc.signal(number, None)
            libc["raise"](number)

    handler = _Handler(explain)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(handler))  # it must outlive this module
    libc.signal(signal.SIGBUS, handler)


def _message(file: object) -> str:
    return (
        f"imfeed: {printable(file)} was cut short, or deleted by another machine, while this process had it mapped. "
        "That ends the process with SIGBUS. Do not write to a file that is being read: rename a new one over it.\n"
    )
