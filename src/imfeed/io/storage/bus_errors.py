"""Says why the process dies, when it reads the part of a map that its file has lost.

A handler from the `signal` module runs only after the faulting instruction is done, which it never is. So this one is
given to the C library, and only if the program has none of its own. Python code needs the GIL, which a thread may hold
while it waits for the one that faulted. So machine code runs first, and sets an alarm that ends the process.
"""

import ctypes
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from imfeed.core.printing import printable
from imfeed.runtime.native import target_machine

_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)
_PATIENCE_SECONDS = 10
_WITH_ALARM = """
define void @with_alarm(i32 %number) {{
  call ptr inttoptr (i64 {signal} to ptr)(i32 {alarm_number}, ptr null)
  call i32 inttoptr (i64 {alarm} to ptr)(i32 {seconds})
  call void inttoptr (i64 {handler} to ptr)(i32 %number)
  ret void
}}
"""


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
    libc.signal(signal.SIGBUS, _with_alarm(handler, libc))


def _with_alarm(handler: Any, libc: ctypes.CDLL) -> ctypes.c_void_p:
    import llvmlite.binding as llvm

    functions = {"signal": libc.signal, "alarm": libc.alarm, "handler": handler}
    addresses = {name: ctypes.cast(function, ctypes.c_void_p).value for name, function in functions.items()}
    code = _WITH_ALARM.format(**addresses, alarm_number=int(signal.SIGALRM), seconds=_PATIENCE_SECONDS)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(code), target_machine())
    engine.finalize_object()
    address = engine.get_function_address("with_alarm")
    engine.detach()  # never freed
    return ctypes.c_void_p(address)


def _message(file: object) -> str:
    return (
        f"imfeed: {printable(file)} was cut short, or deleted by another machine, while this process had it mapped. "
        "That ends the process with SIGBUS. Do not write to a file that is being read: rename a new one over it.\n"
    )
