"""Loads the compiled kernels.

Numba compiles each kernel to a C function of 64-bit integers, which ctypes calls without the GIL. On Linux that happens
in other processes, and the machine code is kept under IMFEED_HOME and loaded with llvmlite alone: starting Numba, even
to read its own cache, costs a second and 80 MB. Other systems compile in this process and use Numba's cache. Both
caches are keyed on the build, which covers every kernel file, so kernels can share helpers.
"""

import ctypes
import functools
import hashlib
import importlib
import os
import pkgutil
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from imfeed.core.home import atomic_write, exclusive, home

Kernel: TypeAlias = Callable[..., int]

KERNELS = (
    "align",
    "blend",
    "dispatch",
    "checksums",
    "crop",
    "gather",
    "moments",
    "nearest",
    "paint",
    "permute",
    "rays",
    "remap",
    "scan_records",
    "resample",
    "scramble",
    "in_place",
    "jpeg_decoder",
    "system_io",
    "float_gather",
    "float_resample",
    "float_in_place",
)
FLOAT = "float_"
"""The prefix of a kernel that is compiled from the same source as the one without it, to work in floats."""

ENTRY = "imfeed_kernel"

# Nearly every program needs all of these, so when one is missing they are all compiled together.
_USUAL = ("gather", "crop", "scramble", "permute", "dispatch", "moments")
_LARGE = ("gather", "resample", "in_place", "jpeg_decoder", "float_gather", "float_resample", "float_in_place")
_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.25
_RESULT = re.compile(rf"^{ENTRY} (\w+) ([0-9a-f]+)$", re.MULTILINE)
# The package's path is passed in, since an import might find another copy and compile that one's kernels instead.
_COMPILER = """
import sys, types
_, names, package, *sys.path = sys.argv
sys.modules["imfeed"] = types.ModuleType("imfeed")
sys.modules["imfeed"].__path__ = [package]
from imfeed.runtime.{} import {} as run
run(names.split())
"""
_PACKAGE = Path(__file__).parents[1]
_ON_LINUX = sys.platform == "linux"
_loaded: dict[str, Kernel] = {}
_background: dict[tuple[str, ...], tuple[int, float]] = {}
"""For kernels that are being compiled in the background: the process, and when to look for its result again."""
_code_owners: list[object] = []
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def kernel(name: str) -> Kernel:
    """The function `name` of the module `imfeed.runtime.kernels.<name>`, compiled."""
    if name not in _loaded:
        load(name)
    return _loaded[name]


def load(*names: str) -> None:
    """Load these kernels. Those that are not on disk yet are compiled side by side."""
    with _lock:
        code = {name: _from_disk(name) for name in names if name not in _loaded}
        if not all(code.values()) and _ON_LINUX:
            with ExitStack() as stack:
                # Ranks start together, and one can compile for all. The lock only saves time, so it is optional.
                with suppress(OSError):
                    stack.enter_context(exclusive(home() / "kernels.lock", patience=_PATIENCE_SECONDS))
                if any(name in _USUAL for name, content in code.items() if not content):
                    names = tuple(dict.fromkeys((*names, *_USUAL)))
                code = {name: _from_disk(name) for name in names if name not in _loaded}
                code |= _compiled_apart([name for name, content in code.items() if not content])
        for name, content in code.items():
            address, arity = _linked(content) if content else _compiled_here(name)
            _loaded[name] = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + arity))(address)


def are_ready(*names: str, may_start: bool = True) -> bool:
    """Load these kernels if that needs no waiting. Otherwise compile them in the background, for a later call.

    The compiler stores its result itself, so that it also serves the next run of a program that ends before it.
    """
    if all(name in _loaded for name in names):
        return True
    with _lock:
        process, due = _background.get(names, (0, 0.0))
        if time.monotonic() < due:
            return False
        # If the compiler has ended without a result, `load` tries again and says what went wrong.
        if _has_ended(process) or all(map(_from_disk, names)) or (may_start and not (_ON_LINUX and _has_python())):
            load(*names)
            return True
        if may_start and not process:
            quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
            with suppress(OSError):
                command = _command("native", "_compile_missing", list(names))
                process = os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet)
        if process:
            _background[names] = process, time.monotonic() + _POLL_SECONDS
        return False


def _has_ended(process: int) -> bool:
    with suppress(ChildProcessError):  # after a fork it is the parent's
        return process > 0 and os.waitpid(process, os.WNOHANG)[0] > 0
    return False


def _compile_missing(names: list[str]) -> None:
    with exclusive(home() / "background-kernels.lock"):
        _compiled_apart([name for name in names if not _from_disk(name)])


def _has_python() -> bool:
    return bool(sys.executable) and not getattr(sys, "frozen", False)


def _command(module: str, function: str, names: list[str]) -> list[str]:
    inherited = {"-E": sys.flags.ignore_environment, "-s": sys.flags.no_user_site, "-B": sys.dont_write_bytecode}
    flags, code = [flag for flag, is_set in inherited.items() if is_set], _COMPILER.format(module, function)
    return [sys.executable, "-P", *flags, "-c", code, " ".join(names), str(_PACKAGE), *map(str, sys.path)]


def _compiled_apart(names: list[str]) -> dict[str, bytes]:
    """The machine code of these kernels, from other processes. Small kernels share one, so Numba starts once."""
    groups = [[name] for name in names if name in _LARGE] + [[name for name in names if name not in _LARGE]]
    code: dict[str, bytes] = {}
    try:
        with ExitStack() as stack:
            for process in [stack.enter_context(_compiler(group)) for group in groups if group]:
                output = process.communicate()[0].decode(errors="replace")
                if process.returncode:
                    raise ChildProcessError(output.strip().rpartition("\n")[2][:300] or f"status {process.returncode}")
                code |= {name: bytes.fromhex(digits) for name, digits in _RESULT.findall(output)}
    except OSError as error:
        warnings.warn(
            f"Kernels could not be compiled in another process ({error}), so starting is slower.", stacklevel=2
        )
    _store(code)
    return code


@contextmanager
def _compiler(names: list[str]) -> Iterator[Any]:
    import subprocess

    if not _has_python():
        raise ChildProcessError("there is no Python to run")
    command = _command("kernels.compiler", "main", names)
    variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=variables
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _compiled_here(name: str) -> tuple[int, int]:
    with_numba = importlib.import_module("imfeed.runtime.kernels.compiler").with_numba
    # A frozen program has no sources to hash, and there Numba keys its cache on the executable.
    cache_key = "" if _ON_LINUX else "frozen" if getattr(sys, "frozen", False) else _build_key()
    compiled, arity = with_numba(name, cache_key)
    _code_owners.append(compiled)
    return compiled.address, arity


def _store(code: dict[str, bytes]) -> None:
    try:
        for name, content in code.items():
            with atomic_write(_path(name)) as file:
                file.write(hashlib.sha256(content).digest() + content)
    except OSError as error:
        warnings.warn(
            f"Compiled kernels cannot be kept in {home()} ({error.strerror}), so every start takes a few seconds. "
            "Set IMFEED_HOME to a folder that can be written.",
            stacklevel=2,
        )


def _from_disk(name: str) -> bytes | None:
    if not _ON_LINUX:
        return None
    try:
        with _path(name).open("rb") as file:
            # In a shared IMFEED_HOME, another user's file must not run as our code.
            if os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                return None
            digest, content = file.read(32), file.read()
    except OSError:
        return None
    return content if hashlib.sha256(content).digest() == digest else None


def _linked(content: bytes) -> tuple[int, int]:
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(content[1:]))
    engine.finalize_object()
    address = engine.get_function_address(ENTRY)
    engine.detach()  # never freed: a thread may still be inside the kernel when Python exits
    return address, content[0]


def _path(name: str) -> Path:
    return home() / "kernels" / f"{name}-{_build_key()}.bin"


@functools.cache
def _build_key() -> str:
    """A hash of all that machine code depends on: LLVM, the CPU, this file and every file of `kernels`."""
    import llvmlite

    digest = hashlib.sha256(repr((llvmlite.__version__, processor())).encode())
    # Through the importer, since the package may lie in a zip file.
    for module in ("native", *sorted(_modules_in("kernels"))):
        digest.update(pkgutil.get_data(__name__, f"{module}.py") or b"")
    return digest.hexdigest()[:24]


def _modules_in(package: str) -> Iterator[str]:
    yield f"{package}/__init__"
    for each in pkgutil.iter_modules([str(_PACKAGE / "runtime" / package)]):
        yield from _modules_in(f"{package}/{each.name}") if each.ispkg else [f"{package}/{each.name}"]


@functools.cache
def processor() -> tuple[str, str]:
    """The name and features of the CPU that kernels are built for. Numba's variables override them, as in Numba."""
    import llvmlite.binding as llvm

    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    try:
        found = "" if os.environ.get("NUMBA_CPU_NAME") == "generic" else llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        found = ""
    return name, os.environ.get("NUMBA_CPU_FEATURES", found)


def has_crc_instruction() -> bool:
    return "+sse4.2" in processor()[1]


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)
