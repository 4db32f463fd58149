"""What turns a silent fault into a loud one: bounds checks for the kernels, and caps on memory and time.

Kernels work on raw addresses, which Numba's own bounds checks do not see. The guards stay for the rest of the process.
"""

import faulthandler
import os
import resource
import signal
import socket
import tempfile
import warnings
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np

from imfeed.data.pixels import Pixels
from imfeed.data.sources import blob_decoding
from imfeed.io.decoding import header, jpeg_boxes
from imfeed.io.storage.mapped import FileBytes
from imfeed.nerf.caster import Caster
from imfeed.runtime import native

from support import fenced

_MOST_MEMORY = 1 << 30
_MOST_CPU_SECONDS = 4
_MOST_SECONDS = 30  # for a wait or a kernel, which no signal handler interrupts

fence_at_end = True
"""Which end of a buffer touches its unreadable page."""


class Breach(BaseException):
    """No handler in imfeed may take it for bad data."""


@contextmanager
def confined(parent):
    """Put up the guards, and yield an empty folder that holds IMFEED_HOME too."""
    for name in native.KERNELS:
        native.kernel(name)
    faulthandler.enable()
    os.fsync = lambda _: None  # nothing here needs to outlast a power cut
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's, of an overflow or a NaN
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    header.MAX_PIXELS = jpeg_boxes.MAX_PIXELS = 1 << 20  # the real limit allows images that take seconds
    blob_decoding._WORTH_AN_INDEX = 0  # or no JPEG here would be large enough to have its index kept
    signal.signal(signal.SIGPROF, _refusal("It hangs."))
    socket.getaddrinfo = socket.socket.connect = _refusal("It reached for the network.")
    _after_init(FileBytes, lambda file: _fence(file, "data"))
    _after_init(Caster, lambda caster: _fence(caster, "pixels", "_views", "_cameras", "_buckets", "_palette"))
    _after_init(Pixels, _check_addresses)
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        os.environ["IMFEED_HOME"] = f"{scratch}/home"
        yield Path(scratch)


@contextmanager
def time_limit():
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()


def _refusal(message):
    def refuse(*_, **__):
        raise Breach(message)

    return refuse


def _after_init(kind, action):
    plain = kind.__init__

    def guarded(self, *arguments, **options):
        plain(self, *arguments, **options)
        action(self)

    kind.__init__ = guarded


def _fence(holder, *names):
    for name in names:
        array = getattr(holder, name)
        copy = fenced(array.nbytes, fence_at_end).view(array.dtype).reshape(array.shape)
        copy[...] = array
        copy.flags.writeable = array.flags.writeable
        setattr(holder, name, copy)


def _check_addresses(pixels):
    """Each sample must lie within one array of its owner."""
    spans = [
        _span(array.ctypes.data, array.shape, array.strides, array.itemsize)
        for array in _arrays_in(pixels.owner)
        if array.dtype in (pixels.dtype, np.uint8)  # a file's bytes may hold any type
    ]
    layouts = np.broadcast_to(pixels.layouts, (len(pixels), 5)).tolist()
    for address, (height, width, *strides) in zip(pixels.addresses.tolist(), layouts, strict=True):
        start, end = _span(address, (height, width, pixels.channels), strides, pixels.dtype.itemsize)
        if min(height, width) < 1 or not any(low <= start and end <= high for low, high in spans):
            raise Breach(f"An image of {height}×{width}×{pixels.channels} lies outside its buffer.")


def _span(address, shape, strides, itemsize):
    reaches = [(side - 1) * stride for side, stride in zip(shape, strides, strict=True)]
    return address + sum(min(each, 0) for each in reaches), address + sum(max(each, 0) for each in reaches) + itemsize


def _arrays_in(owner):
    if isinstance(owner, np.ndarray):
        yield owner
    elif isinstance(owner, FileBytes):
        yield owner.data
    elif isinstance(owner, list | tuple):
        for part in owner:
            yield from _arrays_in(part)
    elif is_dataclass(owner):
        yield from _arrays_in([getattr(owner, field.name) for field in fields(owner)])
