import os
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
