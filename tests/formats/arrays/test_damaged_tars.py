"""Archives of arrays on which tarfile raises errors that are not its own, or never ends."""

import bz2
import lzma
import tarfile
from functools import partial

import pytest

import imfeed

from support import noise, write


def header(kind=tarfile.REGTYPE, size=0, dialect=tarfile.GNU_FORMAT, **notes):
    entry = tarfile.TarInfo("other")
    entry.type, entry.size, entry.pax_headers = kind, size, notes
    return entry.tobuf(dialect)


def sparse_with_its_map_cut_off():
    block = bytearray(header(tarfile.GNUTYPE_SPARSE))
    block[482], block[148:156] = 1, b" " * 8
    block[148:155] = b"%06o\0" % sum(block)
    return bytes(block)


DAMAGE = {
    "negative size": header(size=-512),
    "vast size": header(tarfile.GNUTYPE_LONGNAME, 1 << 80),
    "endless long names": (header(tarfile.GNUTYPE_LONGNAME, 1) + bytes(512)) * 1000,
    "sparse map of words": header(dialect=tarfile.PAX_FORMAT, **{"GNU.sparse.map": "a,b"}),
    "sparse map cut off": sparse_with_its_map_cut_off(),
}
both = pytest.mark.parametrize("name", ["cifar-10-python.tar", "stl10_binary.tar"])


@both
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_header(tmp_path, name, damage):
    with pytest.raises(imfeed.DataError, match=f"{name} is truncated or damaged"):
        imfeed.load(write(tmp_path / name, header() + DAMAGE[damage]))


@both
@pytest.mark.parametrize("compress", [partial(lzma.compress, preset=0), partial(bz2.compress, compresslevel=1)])
def test_a_stream_that_is_damaged_near_its_end(tmp_path, name, compress):
    content = compress(header(size=1 << 18) + noise(1 << 18).tobytes() + bytes(1024))
    with pytest.raises(imfeed.DataError, match=f"{name} is .*damaged"):
        imfeed.load(write(tmp_path / name, content[:-200] + bytes(100) + content[-100:]))
