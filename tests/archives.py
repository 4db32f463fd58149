"""Made-up zip and tar archives."""

import io
import pickle
import pickletools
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


def _pickled_tensors(arrays, *view):
    """A tuple of tensors as torch pickles it, each with a storage that is named by its place."""

    def plain(*values):
        return b"".join(pickletools.optimize(pickle.dumps(value, 2))[2:-1] for value in values)

    tensors = b""
    for key, array in enumerate(arrays):
        kind = {"uint8": b"Byte", "int64": b"Long", "float32": b"Float"}[array.dtype.name]
        storage = b"(%bctorch\n%bStorage\n%btQ" % (plain("storage"), kind, plain(str(key), "cpu", array.size, *view))
        place = plain(0, array.shape, tuple(stride // array.itemsize for stride in array.strides), False)
        tensors += b"ctorch._utils\n_rebuild_tensor_v2\n(%b%bccollections\nOrderedDict\n)RtR" % (storage, place)
    return b"\x80\x02(%bt." % tensors


def torch_members(*arrays):
    stored = {f"archive/data/{key}": array.tobytes() for key, array in enumerate(arrays)}
    return {"archive/data.pkl": _pickled_tensors(arrays), **stored, "archive/version": b"3\n"}


def torch_zip(*arrays):
    """What torch.save writes for a tuple of tensors, without the seconds that importing torch takes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in torch_members(*arrays).items():
            archive.writestr(name, content)
    return file.getvalue()


def torch_series(*arrays):
    """The same in the layout from before torch 1.6."""
    start = (pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
    keys = pickle.dumps(list(map(str, range(len(arrays)))), 2)
    stored = (array.size.to_bytes(8, "little") + array.tobytes() for array in arrays)
    return b"".join((*start, _pickled_tensors(arrays, None), keys, *stored))
