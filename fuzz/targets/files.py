"""JPEG headers, archives of images, and CSV."""

import tarfile
import zipfile
from functools import partial

from PIL import Image

from fuzz.targets.packing import as_tar, as_zip, members, with_tar_checksums
from fuzz.trials import Case, load_and_read, read_folder

from archives import write_tar, write_zip
from image_files import encoded
from support import noise

_PNG = encoded(noise(2, 2))
FOLDERS = {"train/cat/1.png": _PNG, "train/dog/2.png": encoded(noise(2, 3)), "test/cat/é.png": _PNG}
SAMPLES = {"1.png": _PNG, "1.cls": b"0", "2.png": encoded(noise(2, 3)), "2.cls": b"1"}


def jpeg_cases(_):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "maker"
    colour = Image.fromarray(noise(9, 17, 3) // 16)
    for image, options in (
        (colour, {"exif": exif, "optimize": True}),
        (colour.resize((5, 40)), {"optimize": True}),
        (colour, {"progressive": True, "subsampling": 0}),
        (colour.convert("L"), {"exif": exif, "optimize": True}),
        (colour.convert("CMYK"), {"exif": exif, "optimize": True}),
    ):
        yield Case({"1.jpg": encoded(image, "JPEG", **options)}, read_folder)
    yield Case({"1.png": encoded(colour.resize((2, 3)), exif=exif)}, read_folder)


def zip_cases(folder):
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        yield Case({"a.zip": as_zip(members(FOLDERS), method)})
    yield Case({"a.zip": members(FOLDERS)}, pack=as_zip)
    labels = b'{"labels": [["0/1.png", 0], ["0/2.png", 1]]}'
    yield Case({"a.zip": members({"dataset.json": labels, "0/1.png": _PNG, "0/2.png": _PNG})}, pack=as_zip)
    linked = [*FOLDERS.items(), ("train/dog/3.png", (tarfile.SYMTYPE, "../cat/1.png"))]
    yield Case({"a.zip": write_zip(folder / "a.zip", linked, zipfile.ZIP_STORED).read_bytes()})


def tar_cases(folder):
    described = {"1.png": _PNG, "1.json": b'{"label": "cat"}', "2.png": _PNG, "2.json": b'{"label": "dog"}'}
    for name, named in (("a.tar", FOLDERS), ("a-000.tar", SAMPLES), ("a-000.tar.gz", described)):
        yield Case({name: members(named)}, pack=as_tar)
    yield Case({"a-000.tar": as_tar(members(SAMPLES))}, pack=with_tar_checksums)
    linked = [
        (f"cat/{'long' * 30}.png", _PNG),
        ("dog/1.png", (tarfile.LNKTYPE, f"cat/{'long' * 30}.png")),
        ("dog/2.png", (tarfile.SYMTYPE, "1.png")),
    ]
    for form in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT):
        content = write_tar(folder / "a.tar", linked, format=form).read_bytes().rstrip(b"\0")
        yield Case({"a.tar": content}, pack=lambda tar: with_tar_checksums(tar + bytes(2048)))


def csv_cases(_):
    def table(*rows, mark=","):
        return "".join(mark.join(map(str, row)) + "\n" for row in rows).encode()

    names, pixels = [f"pixel{number}" for number in range(16)], noise(3, 16).tolist()
    yield Case({"a.csv": table(["label", *names], *([1, *row] for row in pixels))})
    yield Case({"a.csv": table(*([1, *row] for row in pixels), mark=";")})
    yield Case({"a.tsv": table([*names, "class", "split"], *([*[0.2] * 16, '"a"', "test"] for _ in pixels), mark="\t")})
    strings = ([1, " ".join(map(str, row)), "Training"] for row in pixels)
    yield Case({"a.csv": table(["emotion", "pixels", "Usage"], *strings)})
    letters = table([*"abcdefghijklmnop", "class"], *([*row, "$1.50"] for row in pixels))
    yield Case({"a.csv": letters}, partial(load_and_read, shape=(4, 4)))
    yield Case({"a.csv": table([*names, "age"], ["0,2"] * 17, mark=";")}, partial(load_and_read, label_type="value"))
    yield Case(
        {"a.csv": letters.decode().encode("utf-16")}, partial(load_and_read, shape=(4, 4), text_encoding="utf-16")
    )
    images = {"images/1.png": _PNG, "images/2.png": _PNG}
    tags = table(["id", "tags", "sea", "age"], [1, "a b", 1, 0.5], [2, "\"['a', 'c']\"", 0, 3])
    for options in ({"label_type": "tags"}, {"label_key": ["sea"]}, {"label_key": "age", "label_type": "value"}):
        yield Case({"a.csv": tags} | images, partial(load_and_read, **options))
    yield Case({"a.csv": table(["id", "label", "age"], [1, "cat", 0.5], [2, "dog", ""])} | images)
    yield Case(
        {"a.csv": table(["file", "label", "split"], ['"images/1.png"', 0, "train"], ["2.png", 1, "val"])} | images
    )
    lines = b"images/1.png cat 0\nimages/2.png dog 1\n"
    rows = b'{"file_name": "1.png", "label": 1, "age": 0.5}\n{"file_name": "2.png", "label": 0, "tags": ["a"]}\n'
    for use in (load_and_read, read_folder):
        yield Case({"train.txt": lines} | images, use)
        yield Case({"metadata.jsonl": rows} | images, use)
    yield Case(
        {"train.csv": table(["id", "sea", "sky", "split"], [1, 0, 1, "train"], [2, 1, 0, "val"])} | images, read_folder
    )
