"""Turns kernels into machine code. `imfeed.runtime.native` runs `main` in other processes.

In a separate process, Numba's settings can be changed without disturbing the user's code. Kernels also compile side by
side, and Numba's memory is freed when the process ends.
"""

import gc
import importlib.util
import inspect
import os
import sys
from typing import Any

from imfeed.runtime import native

_LIBC_SYMBOLS = frozenset({"memcpy", "memmove", "memset"})
# Their hot loops are written as vectors already. Unrolling and vectorising the others doubles the time to compile.
_LOOPS_AS_WRITTEN = ("dispatch", "crop", "gather", "float_gather")
_NOT_BY_TYPE = [f"imfeed.runtime.kernels.{name}" for name in ("compiler", "codes", "operations", "jpeg_layout")]


def _source_of(name: str) -> Any:
    """A kernel's Python function. One that works in floats comes from a private copy of the kernels' modules."""
    package, plain = "imfeed.runtime.kernels.", name.removeprefix(native.FLOAT)
    if plain == name:
        return getattr(importlib.import_module(package + name), name)

    def take_modules() -> dict[str, Any]:
        own = [each for each in list(sys.modules) if each.startswith(package) and each not in _NOT_BY_TYPE]
        return {each: sys.modules.pop(each) for each in own}

    usual = take_modules()
    try:
        spec: Any = importlib.util.find_spec(f"{package}working_type")
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        vars(module)["IS_FLOAT"] = True
        spec.loader.exec_module(module)
        return getattr(importlib.import_module(package + plain), plain)
    finally:
        take_modules()
        sys.modules.update(usual)


def with_numba(name: str, cache_key: str = "") -> tuple[Any, int]:
    """The kernel as Numba's C function, and the number of its arguments. With a key, it goes through Numba's cache."""
    import numba

    function = _source_of(name)
    arity = len(inspect.signature(function).parameters)
    if cache_key:
        # Numba checks only the kernel's own file for changes, but it names its cache files after the function.
        function.__qualname__ = f"{name}_{cache_key}"
    signature = numba.int64(*[numba.int64] * arity)
    return numba.cfunc(signature, error_model="numpy", cache=bool(cache_key))(function), arity


def _machine_code(name: str) -> bytes:
    """The number of arguments, and then an object file that needs nothing from Numba."""
    import llvmlite.binding as llvm

    compiled, arity = with_numba(name)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = native.ENTRY
    for function in module.functions:
        if not function.is_declaration and function.name != native.ENTRY:
            function.linkage = "internal"
    reshapes_loops = name not in _LOOPS_AS_WRITTEN
    options = llvm.create_pipeline_tuning_options(3 if reshapes_loops else 2)
    options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = reshapes_loops
    options.slp_vectorization = False
    machine = native.target_machine()
    builder = llvm.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    # Once LLVM sees that the kernel always succeeds, the wrapper's calls into Python and Numba fall away.
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)
    needed = {value.name for value in (*module.functions, *module.global_variables) if value.is_declaration}
    if foreign := sorted(symbol for symbol in needed - _LIBC_SYMBOLS if not symbol.startswith("llvm.")):
        raise RuntimeError(f"The kernel {name} needs {foreign} from Numba.")
    return bytes([arity]) + bytes(machine.emit_object(module))


def main(names: list[str]) -> None:
    gc.disable()
    # Numba would optimise every helper, and each again within its callers. Once, at the end, is enough.
    os.environ.update(NUMBA_OPT="0", NUMBA_DISABLE_JIT="0", NUMBA_DEBUGINFO="0")
    sys.modules["scipy"] = None  # type: ignore[assignment]  # Numba would import it, for linear algebra
    for name in names:
        print(f"\n{native.ENTRY} {name} {_machine_code(name).hex()}", flush=True)
    os._exit(0)  # Numba is slow to shut down
