"""From a content to an archive whose checksums are right, and from a file to its content."""

import io
import re
import tarfile
import zipfile

from fuzz.trials import SEPARATOR


def members(named):
    return SEPARATOR.join(name.encode() + b"\n" + content for name, content in named.items())


def _named(content):
    for part in content.split(SEPARATOR):
        name, _, body = part.partition(b"\n")
        yield name[:1000].decode(errors="replace").replace("\0", "") or "_", body


def as_zip(content, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, body in _named(content):
            archive.writestr(zipfile.ZipInfo(name), body, method)
    return file.getvalue()


def as_tar(content, form=tarfile.PAX_FORMAT):
    blocks = []
    for name, body in _named(content):
        entry = tarfile.TarInfo(name)
        entry.size = len(body)
        blocks += [entry.tobuf(form), body, bytes(-len(body) % 512)]
    return b"".join(blocks) + bytes(1024)


def with_tar_checksums(content):
    data = bytearray(content)
    for magic in re.finditer(b"ustar", content):
        if (at := magic.start() - 257) % 512 == 0:
            data[at + 148 : at + 156] = b" " * 8
            data[at + 148 : at + 155] = b"%06o\0" % sum(data[at : at + 512])
    return bytes(data)


def files_in(folder, first):
    paths = [folder / first, *sorted(path for path in folder.rglob("*") if path.is_file())]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
