"""What tests share: real data, extras, small made-up files, and processes."""

import ctypes
import gzip
import hashlib
import importlib
import json
import mmap
import os
import pickle
import struct
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest

import imfeed

PROJECT = Path(__file__).resolve().parents[1]
DATA = PROJECT.parent / "shared" / "data"
# The library fixes its own at its first import, which may be in a test that has moved HF_HOME.
_HUB_HOME = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
_HUB_CACHE = os.environ.get("HF_HUB_CACHE") or str(Path(_HUB_HOME, "hub"))


def lacking(what):
    """Skip on a user's machine. CI must have everything, so that it cannot pass by skipping."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}", pytrace=False)
    pytest.skip(f"needs {what}", allow_module_level=True)


def real(path):
    """A file or folder of the real data beside the checkout."""
    if not (DATA / path).exists():
        lacking(f"../shared/data/{path}")
    return DATA / path


def extra(module):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return importlib.import_module(module)
    except ModuleNotFoundError:
        lacking(f"the package {module}")


def pretrained(name, monkeypatch):
    """The name of a timm model whose weights have been downloaded. The test then runs offline."""
    hub, constants = extra("huggingface_hub"), extra("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", _HUB_CACHE)
    if not isinstance(hub.try_to_load_from_cache(f"timm/{name}", "model.safetensors"), str):
        lacking(f"hf download timm/{name} model.safetensors")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return name


def assert_matches_expected(path):
    """Compare with what an independent reader found in every split of this real data."""
    rows = [row for row in json.loads(real("expected.json").read_text()) if row["path"] == path]
    assert rows
    for row in rows:
        dataset = imfeed.load(real(path), row["split"], **row.get("options", {}))
        images, labels = dataset.arrays()
        assert (len(dataset), list(dataset.shape)) == (row["count"], row["shape"])
        assert hashlib.sha256(images.tobytes()).hexdigest() == row["pixels_sha256"]
        assert (None if labels is None else labels[:10].tolist()) == row["first_labels"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def fenced(size, at_end):
    """Memory with an unreadable page right after or right before it. Touching that kills the process."""
    pages = -(-size // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    for page in (0, pages - 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    inside = memory[mmap.PAGESIZE : -mmap.PAGESIZE]
    return inside[len(inside) - size :] if at_end else inside[:size]


def numbered(count, size=6, channels=3):
    """Random images whose label is their id."""
    return imfeed.from_arrays(noise(count, size, size, channels), np.arange(count))


def everything(loader, field="image"):
    """One pass's values of a field, joined."""
    return np.concatenate([np.asarray(getattr(batch, field)) for batch in loader])


def assert_same_batches(first, second):
    first, second = list(first), list(second)
    assert len(first) == len(second)
    for one, other in zip(first, second, strict=True):
        for a, b in zip(one, other, strict=True):
            np.testing.assert_array_equal(a, b)


def assert_close_floats(result, expected, case):
    """Within 0.00002 of the largest value, and one step of a 16-bit type. int16 holds the bits of bfloat16."""
    step = {"float32": 0, "float16": 2**-10, "int16": 2**-7}[expected.dtype.name]
    if expected.dtype == np.int16:
        result, expected = ((each.astype(np.int32) << 16).view(np.float32) for each in (result, expected))
    result, expected = result.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(result, expected, step, 2e-5 * max(np.abs(expected).max(), 1), err_msg=case)


def assert_same_distribution(first, second, slack=0):
    """Kolmogorov and Smirnov's test, at about one in ten thousand. Values within `slack` count as equal."""
    limit = 2.2 * np.sqrt(1 / len(first) + 1 / len(second))
    for one, other in ((np.sort(first), np.sort(second)), (np.sort(second), np.sort(first))):
        ahead = np.searchsorted(one, one, "right") / len(one) - np.searchsorted(other, one + slack, "right") / len(
            other
        )
        assert ahead.max() < limit


def idx_bytes(array):
    code = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write(path, content):
    """Write bytes, gzipped if the name says so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
    return path


def write_idx_split(folder, prefix, count, seed=0, suffix=".gz"):
    images, labels = noise(count, 28, 28, seed=seed), noise(count, seed=seed) % 10
    write(folder / f"{prefix}-images-idx3-ubyte{suffix}", idx_bytes(images))
    write(folder / f"{prefix}-labels-idx1-ubyte{suffix}", idx_bytes(labels))
    return images[..., None], labels


def write_cifar_batch(path, count, seed=0, protocol=2, hundred=False):
    planes, labels = noise(count, 3, 32, 32, seed=seed), (noise(count, seed=seed) % (100 if hundred else 10)).tolist()
    keys = {"fine_labels": labels, "coarse_labels": [label // 5 for label in labels]} if hundred else {"labels": labels}
    write(path, pickle.dumps({"batch_label": "made up", "data": planes.reshape(count, -1), **keys}, protocol))
    return planes.transpose(0, 2, 3, 1), labels


def start_python(code, *arguments, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    )


def finish(process, timeout=120):
    """The exit code, output and errors. The time limit only turns a hang into a failure."""
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return process.returncode, output, errors


def run_python(code, *arguments, **environment):
    status, output, errors = finish(start_python(code, *arguments, **environment))
    assert status == 0, errors
    return output


def records_with_one_damaged(folder):
    path = folder / "train.tfrecords"
    imfeed.pack(numbered(40, size=32), path)
    content = bytearray(path.read_bytes())
    content[len(content) * 41 // 80] ^= 1  # in the middle of record 20
    path.write_bytes(content)
    return path
