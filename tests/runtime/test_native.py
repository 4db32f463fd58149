import ast
import os
import pkgutil
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from imfeed.core.home import home
from imfeed.runtime import native

from support import run_python, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Numba's own cache is used")

SPLIT = """
import sys, warnings, numpy as np, imfeed
{}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print(imfeed.from_arrays(np.zeros((9, 1, 1), np.uint8), range(9)).split(4)[1].labels, "numba" in sys.modules)
print(*(warning.message for warning in caught))
"""


def kernel_files():
    return {path.name: path.stat().st_mtime_ns for path in (home() / "kernels").iterdir()}


def test_a_new_list_of_transforms_compiles_nothing():
    code = """
        import sys, numpy as np, imfeed
        from imfeed import transforms as T
        data = imfeed.from_arrays(np.zeros((9, 3, 20, 20), np.uint8))
        data.stats()
        transforms = [T.Normalize(0.5, 0.5), T.Pad(2), T.RandomCrop(9, 3, padding_mode="reflect")]
        for options in ({"dtype": "float16", "layout": "NCHW", "transforms": transforms}, {"shuffle": True}):
            list(imfeed.Loader(data, 4, **options))
        print("numba" in sys.modules)
    """
    before = kernel_files()
    assert run_python(code).strip() == "False"
    assert kernel_files() == before


def test_a_damaged_kernel_is_compiled_again_and_no_other():
    expected, path, before = run_python(SPLIT.format("")), native._path("scramble"), kernel_files()
    path.write_bytes(path.read_bytes()[:-100])
    assert run_python(SPLIT.format(""), NUMBA_DISABLE_JIT="1") == expected
    assert native._from_disk("scramble")
    assert [name for name, time in kernel_files().items() if time != before[name]] == [path.name]


@pytest.mark.parametrize(
    ("fault", "warning", "in_this_process"),
    [
        ("imfeed.runtime.native.atomic_write = lambda path: open(path / 'below', 'wb')", "cannot be kept", False),
        ("sys.executable = '/bin/false'", "could not be compiled in another process", True),
    ],
)
def test_kernels_work_where_they_cannot_be_kept_or_compiled_apart(fault, warning, in_this_process):
    expected = run_python(SPLIT.format("")).splitlines()[0]
    native._path("scramble").unlink()
    result, warned = run_python(SPLIT.format(fault)).splitlines()
    assert result == expected.replace("False", str(in_this_process))
    assert warning in warned


def test_processes_that_start_together_compile_once():
    native._path("scramble").unlink()
    counting = "n = imfeed.runtime.native; real = n._compiler; n._compiler = lambda names: print(names) or real(names)"
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(run_python, [SPLIT.format(counting)] * 3))
    assert sum(output.count("scramble") for output in outputs) == 1
    assert len({output.removeprefix("['scramble']\n") for output in outputs}) == 1


def test_the_running_copy_is_compiled_though_a_search_now_finds_another():
    expected = run_python(SPLIT.format(""))
    native._path("scramble").unlink()
    write(Path("checkout/imfeed/__init__.py"), b"raise ImportError('the wrong copy')")
    assert run_python(SPLIT.format("import os; os.chdir('checkout')")) == expected
    assert native._from_disk("scramble")


def test_a_zipped_package_keeps_its_kernels_and_isolated_python_stays_so():
    expected, before = run_python(SPLIT.format("")), kernel_files()
    native._path("scramble").unlink()
    shutil.copytree(native._PACKAGE, "copy/imfeed", ignore=shutil.ignore_patterns("__pycache__"))
    code = f"import sys; sys.path.insert(0, {shutil.make_archive('package', 'zip', 'copy')!r})"
    code += SPLIT.format("assert '.zip' in imfeed.__file__")
    variables = os.environ | {"PYTHONHOME": "nowhere"}
    assert subprocess.check_output([sys.executable, "-I", "-c", code], env=variables, text=True) == expected
    assert kernel_files().keys() == before.keys()


def test_the_build_key_covers_every_file_that_kernels_import(monkeypatch):
    hashed, read = set(), pkgutil.get_data
    monkeypatch.setattr(pkgutil, "get_data", lambda package, file: hashed.add(file) or read(package, file))
    native._build_key.__wrapped__()
    runtime, imported = native._PACKAGE / "runtime", set()
    for file in (runtime / "kernels").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {prefix + alias.name for alias in node.names}
    covered = tuple(f"imfeed.runtime.{file.removesuffix('.py').replace('/', '.')}." for file in hashed)
    assert "imfeed.runtime.kernels.memory.helper" in imported
    assert {name for name in imported if name.startswith("imfeed.") and not f"{name}.".startswith(covered)} == set()
    assert {f"kernels/{name.removeprefix(native.FLOAT)}.py" for name in native.KERNELS} <= {
        file.replace("/__init__", "") for file in hashed
    }


OFF_LINUX = """
import numba, numpy as np
from imfeed.runtime import native
native._ON_LINUX = False
settings, word = dict(vars(numba.config)), np.zeros(1, np.uint64)
native.kernel("scramble")(1, word.ctypes.data, word.ctypes.data, 1, 0x9E3779B97F4A7C15, 0)
assert dict(vars(numba.config)) == settings
print(word[0], native._code_owners[0].cache_hits)
"""


def test_off_linux_an_edited_helper_is_compiled_again_and_an_unchanged_build_is_not(monkeypatch):
    shutil.copytree(native._PACKAGE, "copy/imfeed", ignore=shutil.ignore_patterns("__pycache__"))
    kernels = Path("copy/imfeed/runtime/kernels")
    (kernels / "__pycache__").touch()  # nothing can be written beside the sources, even by root
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)

    def result_and_cache_hits():
        output = run_python(OFF_LINUX, PYTHONPATH=os.path.abspath("copy"), XDG_CACHE_HOME=os.path.abspath("cache"))
        return tuple(map(int, output.split()))

    splitmix = 0xE220A8397B1DCDAF  # SplitMix64's first number from the seed 0
    assert [result_and_cache_hits(), result_and_cache_hits()] == [(splitmix, 0), (splitmix, 1)]
    with (kernels / "memory.py").open("a") as helpers:
        print("uint64_at = uint8_at", file=helpers)  # the kernel now stores only the lowest byte
    assert result_and_cache_hits() == (splitmix & 0xFF, 0)
