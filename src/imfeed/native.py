"""Loads the compiled kernels.

Numba compiles each kernel to a C function of 64-bit integers, which ctypes calls without the GIL. On Linux the machine
code is kept under IMFEED_HOME and loaded with llvmlite alone: starting Numba, even to read its own cache, costs about a
second and 80 MB. The key covers every kernel file, so kernels can share helpers across files.
"""

import ctypes
import functools
import hashlib
import importlib
import inspect
import os
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from imfeed.storage.home import atomic_write, home

Kernel: TypeAlias = Callable[..., int]

KERNELS = (
    "blend",
    "board",
    "checksums",
    "gather",
    "moments",
    "paint",
    "permute",
    "rays",
    "records",
    "resample",
    "scramble",
    "touch",
)

_ENTRY = "imfeed_kernel"
_LIBC_SYMBOLS = frozenset({"memcpy", "memmove", "memset"})
_loaded: dict[str, Kernel] = {}
_code_owners: list[object] = []
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def kernel(name: str) -> Kernel:
    """The function `name` of the module `imfeed.kernels.<name>`, compiled."""
    if name not in _loaded:
        with _lock:
            if name not in _loaded:
                address, arity = _from_disk(name) or _compile(name)
                _loaded[name] = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + arity))(address)
    return _loaded[name]


def _compile(name: str) -> tuple[int, int]:
    import numba

    function = getattr(importlib.import_module(f"imfeed.kernels.{name}"), name)
    arity = len(inspect.signature(function).parameters)
    signature = numba.int64(*[numba.int64] * arity)
    compiled = numba.cfunc(signature, error_model="numpy", cache=not _keeps_machine_code())(function)
    _code_owners.append(compiled)
    if _keeps_machine_code():
        _store(name, bytes([arity]) + _machine_code(compiled))
    return compiled.address, arity


def _keeps_machine_code() -> bool:
    return sys.platform == "linux"


def _machine_code(compiled: Any) -> bytes:
    import llvmlite.binding as llvm

    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = _ENTRY
    for function in module.functions:
        if not function.is_declaration and function.name != _ENTRY:
            function.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    # Once LLVM sees that the kernel always succeeds, the wrapper's calls into Python and Numba fall away.
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(_target_machine(), llvm.create_pipeline_tuning_options()))
    needed = {value.name for value in (*module.functions, *module.global_variables) if value.is_declaration}
    foreign = sorted(symbol for symbol in needed - _LIBC_SYMBOLS if not symbol.startswith("llvm."))
    if foreign:
        warnings.warn(f"A kernel needs {foreign} from Numba, so it is compiled at every start.", stacklevel=2)
        return b""
    return bytes(_target_machine().emit_object(module))


def _store(name: str, content: bytes) -> None:
    try:
        with atomic_write(_path(name)) as file:
            file.write(hashlib.sha256(content).digest() + content)
    except OSError as error:
        warnings.warn(
            f"Compiled kernels cannot be kept in {home()} ({error.strerror}), so every start takes a few seconds. "
            "Set IMFEED_HOME to a folder that can be written.",
            stacklevel=2,
        )


def _from_disk(name: str) -> tuple[int, int] | None:
    if not _keeps_machine_code():
        return None
    try:
        with _path(name).open("rb") as file:
            # In a shared IMFEED_HOME, another user's file must not run as our code.
            if os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                return None
            digest, content = file.read(32), file.read()
    except OSError:
        return None
    if len(content) < 2 or hashlib.sha256(content).digest() != digest:
        return None
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(content[1:]))
    engine.finalize_object()
    address = engine.get_function_address(_ENTRY)
    engine.detach()  # never freed: a thread may still be inside the kernel when Python exits
    return address, content[0]


def _path(name: str) -> Path:
    return home() / "kernels" / f"{name}-{_build_key()}.bin"


@functools.cache
def _build_key() -> str:
    import llvmlite

    digest = hashlib.sha256(repr((llvmlite.__version__, processor())).encode())
    package = Path(__file__).parent
    for source in (Path(__file__), package / "plan" / "operations.py", *sorted((package / "kernels").glob("*.py"))):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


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


def _target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)
