"""Made-up zip and tar archives."""

import io
import tarfile
import warnings
import zipfile


def write_tar(path, members, **options):
    """Members are pairs of a name and bytes, or of a name and a link's (type, target)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    packing = {".gz": "gz", ".tgz": "gz", ".xz": "xz", ".bz2": "bz2"}.get(path.suffix, "")
    with tarfile.open(path, f"w:{packing}", **options) as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                entry.type, entry.linkname = content
                archive.addfile(entry)
            else:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return path


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of repeated names
        for name, content in members:
            if isinstance(content, tuple):
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o120777 << 16
                archive.writestr(entry, content[1])
            else:
                archive.writestr(name, content)
    return path


def write_archive(path, members):
    return (write_zip if path.suffix == ".zip" else write_tar)(path, members)
