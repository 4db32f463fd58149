import sys

import pytest

from imfeed import native
from imfeed.storage.home import home

from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Numba's own cache is used")

SPLIT = """
import sys, numpy as np, imfeed
print(imfeed.from_arrays(np.zeros((9, 1, 1), np.uint8), range(9)).split(4)[1].labels, "numba" in sys.modules)
"""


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
    assert run_python(code).strip() == "False"


def test_a_damaged_kernel_is_compiled_again():
    expected, path = run_python(SPLIT), native._path("scramble")
    path.write_bytes(path.read_bytes()[:-100])
    assert run_python(SPLIT) == expected.replace("False", "True")
    assert run_python(SPLIT) == expected


def test_kernels_work_where_they_cannot_be_kept():
    (home() / "file").touch()
    assert run_python(SPLIT, IMFEED_HOME=str(home() / "file" / "below")) == run_python(SPLIT).replace("False", "True")
