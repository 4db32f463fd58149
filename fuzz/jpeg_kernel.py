"""The JPEG kernel against libjpeg-turbo, on damaged files and indexes, with every buffer between unreadable pages.

    python -m fuzz.jpeg_kernel --seconds 1800

Each input must give the library's pixels or be left to the library. A forged index may give any pixels, but no crash.
"""

import argparse
import faulthandler
import random
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from fuzz import guards
from fuzz.mutations import mutated
from imfeed.io.decoding import decode, jpeg_boxes
from imfeed.runtime.kernels import jpeg_layout as layout

from jpegs import SAMPLINGS, by_kernel, random_box, random_jpeg
from support import fenced

_PRIMES, _WORD = (0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F), (1 << 64) - 1


def checksum(data, seed):
    """The kernel's, so that forged marks pass for its own."""

    def mixed(state, word):
        state = state + word * _PRIMES[1] & _WORD
        return (state << 31 | state >> 33) * _PRIMES[0] & _WORD

    whole, chains, result = len(data) & -32, [seed + lane & _WORD for lane in range(4)], len(data)
    for number, word in enumerate(np.frombuffer(data[:whole], "<u8").tolist()):
        chains[number % 4] = mixed(chains[number % 4], word)
    for word in (*chains, *data[whole:]):
        result = mixed(result, word)
    return result


def damaged(data, rng):
    """Most changes to the codes are declined, so many aim at the headers or keep the codes' lengths."""
    result, scan, choice = bytearray(data), data.rindex(b"\xff\xda"), rng.random()
    if choice < 0.3:
        return mutated(data, rng)
    segments = [match.start() for match in re.finditer(rb"\xff[\xc0\xc1\xc4\xd0-\xdd\xe0\xe1]", data)]
    if choice < 0.4:
        start, end = rng.choice(segments), rng.choice(segments)
        result[start:start] = rng.choice([data[end : end + 2 + int.from_bytes(data[end + 2 : end + 4])], *_SEGMENTS])
        return bytes(result)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        near_a_marker = rng.choice(segments) + int(rng.expovariate(1 / 12))
        at = min(rng.choice((near_a_marker, rng.randrange(scan + 14), rng.randrange(scan, len(data)))), len(data) - 1)
        flipped = result[at] ^ 1 << rng.randrange(8)
        result[at] = rng.choice((flipped, flipped, result[at] + 1 & 255, rng.choice((0, 1, 0x11, 0x22, 255))))
    return bytes(result)


_SEGMENTS = (
    *(b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0%c" % transform for transform in range(3)),
    *(b"\xff\xdd\0\4\0%c" % interval for interval in (0, 1, 200)),
    b"\xff\xfe\0\2",
    b"\xff\xe2\0\x12ICC_PROFILE\0\2\1ab",
    b"\xff\xdb\0\x83\x10" + b"\x7f\xff" * 64,
    b"\xff\xe1\0\x0aExif\0\0MM",
    b"\xff",
)


def try_one(data, rng, counts):
    file = fenced(len(data), guards.fence_at_end)
    file[:] = np.frombuffer(data, np.uint8)
    options = {"channels": rng.choice((3, 3, 3, 1)), "exif_rotate": rng.random() < 0.9}
    image, index, row = by_kernel(file, **options)
    counts["left to the library" if image is None else "decoded"] += 1
    if image is None:
        return
    whole = decode(data, **options)  # it must not raise
    assert np.array_equal(image, whole)
    top, left, bottom, right = box = random_box(np.random.default_rng(rng.getrandbits(32)), *whole.shape[:2])
    spoiled = np.frombuffer(mutated(index.tobytes(), rng) or b"\0", np.uint8)
    for given in (index, spoiled):
        image, _, row = by_kernel(file, box, given, **options)
        assert np.array_equal(image, whole[top:bottom, left:right])
        assert given is spoiled or row[layout.STATUS] == layout.DECODED
    by_kernel(file, box, index, reduction=rng.choice((2, 4, 8)), **options)[0].copy()
    marks = index[8:].copy()
    for _ in range(rng.choice((1, 3, 20))):
        marks[rng.randrange(len(marks))] = rng.randrange(256)
    forged = checksum(marks.tobytes(), checksum(data, 1)).to_bytes(8, "little") + marks.tobytes()
    image, _, row = by_kernel(file, box, np.frombuffer(forged, np.uint8), reduction=rng.choice((1, 1, 4)), **options)
    assert row[layout.STATUS] != layout.DECODED_AND_INDEXED, "the forgery was noticed, so it tests nothing"
    counts["forged indexes"] += 1


def main():
    parser = argparse.ArgumentParser("python -m fuzz.jpeg_kernel", description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--runs", type=int, default=1 << 62)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    last = Path(tempfile.mkdtemp(prefix="imfeed-fuzz-"), "last.jpg")
    print(f"After a failure, its input is {last}.", flush=True)
    rng, counts, end = random.Random(options.seed), Counter(), time.monotonic() + options.seconds
    with guards.confined(None), last.open("wb", buffering=0) as saved:
        jpeg_boxes.allocate = lambda size: fenced(size, guards.fence_at_end)
        jpeg_boxes._MOST_KEPT_SCRATCH = 0
        for run in range(options.runs):
            if run % 40 == 0:
                if time.monotonic() > end:
                    break
                faulthandler.dump_traceback_later(60, exit=True)
                size = (rng.randint(1, rng.choice((20, 70, 70, 400))) for _ in range(2))
                seed = random_jpeg(np.random.default_rng(rng.getrandbits(32)), rng.choice(SAMPLINGS), *size)
            data = damaged(seed, rng) if run % 40 else seed
            saved.truncate(saved.seek(0) + saved.write(data))
            guards.fence_at_end = rng.random() < 0.7
            try_one(data, rng, counts)
        faulthandler.cancel_dump_traceback_later()
    last.unlink()
    print(dict(counts))


if __name__ == "__main__":
    main()
