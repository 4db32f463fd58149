import gc
import json
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest

import imfeed
from imfeed.formats.archives import tars
from imfeed.io.storage import file_pool
from imfeed.io.storage.cache import cache_folder

from archives import write_tar
from image_files import assert_images, by_pillow, encoded
from support import assert_matches_expected, everything, extra, noise, real, run_python, write

PIXELS = noise(40, 6, 5, 3)
FILES = [encoded(image) for image in PIXELS]


def shard(path, numbers, **fields):
    """Each field is a function of the sample's number. Keys descend, so that sorting them would show."""
    fields = {"cls": lambda at: b"%d" % at, "png": FILES.__getitem__, **fields}
    listed = [(f"{99 - at}.{name}", make(at)) for at in numbers for name, make in fields.items() if make]
    return write_tar(path, [(name, content) for name, content in listed if content is not None])


def assert_samples(data, numbers):
    assert data.labels.tolist() == list(numbers)
    assert_images(data, PIXELS[list(numbers)])


def test_the_real_shard():
    assert_matches_expected("other/webdataset.tgz")
    with tarfile.open(real("other/webdataset.tgz")) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    keys = [name.removesuffix(".png") for name in files if name.endswith(".png")]
    data = imfeed.load(real("other/webdataset.tgz"), "train")
    assert data.labels.tolist() == [int(files[f"{key}.cls"]) for key in keys]
    assert_images(data, [by_pillow(files[f"{key}.png"], "L") for key in keys])


def test_shards_from_webdatasets_own_writer(tmp_path):
    with extra("webdataset").TarWriter(str(tmp_path / "x.tar")) as writer:
        for at in range(3):
            writer.write({"__key__": f"n{at}/é{at}", "png": PIXELS[at], "json": {"label": at}})
    assert_samples(imfeed.load(tmp_path / "x.tar", "train"), range(3))


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tar.xz", "tar.bz2"])
def test_folder_glob_braces_and_list(tmp_path, suffix):
    names = [f"{name}.{suffix}" for name in ("train-000", "train-001", "val-000")]
    paths = [shard(tmp_path / name, [2 * at, 2 * at + 1]) for at, name in enumerate(names)]
    write(tmp_path / "sizes.json", b"{}")
    write(tmp_path / f"._{names[0]}", b"\0\5\26\7")
    for source in ("", "*", f"{{train-{{000..001}},val-000}}.{suffix}", "{train,val}-*"):
        data = imfeed.load(tmp_path / source)
        assert list(data) == ["train", "valid"]
        assert_samples(data["train"], range(4))
        assert_samples(data["valid"], [4, 5])
    assert_samples(imfeed.load(f"train-{{001..000}}.{suffix}", "train", root=tmp_path), [2, 3, 0, 1])
    assert_samples(imfeed.load([paths[2], tmp_path / f"train-00{{0,1}}.{suffix}"], "train"), [4, 5, 0, 1, 2, 3])
    with pytest.raises(FileNotFoundError, match=r"train-002\.tar"):
        imfeed.load(tmp_path / f"train-{{000..002}}.{suffix}")
    with pytest.raises(FileNotFoundError, match=r"No file matches .*test-"):
        imfeed.load(tmp_path / "{train,test}-*")


def test_splits_from_folders_and_tables_beside_shards(tmp_path):
    for at, split in enumerate(("train", "test")):
        shard(tmp_path / split / "00000.tar", [at])
        write(tmp_path / split / "00000.parquet", b"PAR1")
    for source in ("", "{train,test}/00000.tar", "*/*"):
        assert {name: part.labels.tolist() for name, part in imfeed.load(tmp_path / source).items()} == {
            "train": [0],
            "test": [1],
        }


def test_names_that_really_hold_braces(tmp_path):
    folder = tmp_path / "{a,b}"
    shard(folder / "x{0..1}.tar", [5]), shard(folder / "y0.tar", [0]), shard(folder / "y1.tar", [1])
    assert_samples(imfeed.load(folder / "x{0..1}.tar", "train"), [5])
    assert_samples(imfeed.load([folder / "x{0..1}.tar"], "train"), [5])
    assert_samples(imfeed.load(folder / "y{0..1}.tar", "train"), [0, 1])
    assert_samples(imfeed.load(folder / "y*.tar", "train"), [0, 1])


def test_members_that_are_no_samples_and_fields_that_lie_apart(tmp_path):
    listed = [
        *(("d", (tarfile.DIRTYPE, "")), ("README.md", b"About"), ("__meta__/0.png", FILES[9]), ("LICENSE", b"")),
        *(("d/._0.png", b"\0\5"), ("d/1.cls", b" 1\r\n"), ("d/0.PNG", FILES[0]), ("d/0.seg.png", FILES[7])),
        *(("d/1.jpg", FILES[1]), ("d/1.seg.png", FILES[8]), ("d/0.cls", b"\xef\xbb\xbf0")),
    ]
    path = write_tar(tmp_path / "x.tar", listed)
    assert_samples(imfeed.load(path, "train"), [1, 0])
    assert_images(imfeed.load(path, "train", image_key="seg.png"), PIXELS[[8, 7]])
    assert_samples(imfeed.load(path, "train", image_key="jpg;png"), [1, 0])


def test_labels_from_json_and_from_text(tmp_path):
    def document(at):
        return json.dumps({"label": at, "meta": {"kind": "ba"[at % 2]}, "boxes": [1]}).encode()

    shard(tmp_path / "train-000.tar", [0, 1], cls=None, json=document, txt=lambda at: b"yx"[at : at + 1])
    shard(tmp_path / "test-000.tar", [2], cls=None, json=document, txt=lambda _: b"w")
    assert_samples(imfeed.load(tmp_path, "train"), [0, 1])
    for options, classes, labels in [
        ({"label_key": "label", "classes": ["x", "y", "z"]}, ("x", "y", "z"), [0, 1]),
        ({"label_key": "meta.kind"}, ("a", "b"), [1, 0]),
        ({"label_key": "json.meta.kind", "classes": ["b", "a"]}, ("b", "a"), [0, 1]),
        ({"label_key": "txt"}, ("w", "x", "y"), [2, 1]),
    ]:
        data = imfeed.load(tmp_path, "train", **options)
        assert (tuple(data.classes), data.labels.tolist()) == (classes, labels)
    for options, cause in [
        ({"label_key": "boxes"}, "neither a whole number nor a class name"),
        ({"label_key": "lable"}, "'lable' for label_key=. Its samples have the fields json, png, txt"),
        ({"image_key": "jpg"}, "no field 'jpg' for image_key="),
        ({"classes": ["one"]}, r"98\.png in .* is 1, but .* for 1 classes"),
    ]:
        with pytest.raises(imfeed.DataError, match=cause):
            imfeed.load(tmp_path, "train", **options)


def test_shards_without_labels_keep_their_order(tmp_path):
    for path in (
        shard(tmp_path / "captions.tar", range(3), cls=None, txt=lambda _: b"A photo", index=lambda at: b"%d" % at),
        shard(tmp_path / "bare-000.tar", range(3), cls=None),
    ):
        assert imfeed.load(path, "train").labels is None
        assert_images(imfeed.load(path, "train"), PIXELS[:3])


def test_a_missing_label_is_reported(tmp_path):
    with pytest.warns(imfeed.DataWarning, match=r"no label in 99\.png in "):
        data = imfeed.load(shard(tmp_path / "x.tar", range(3), cls=lambda at: b"7" if at else None), "train")
    assert data.labels.tolist() == [-1, 7, 7]


def test_a_pickle_is_never_loaded(tmp_path):
    class Trace:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = shard(tmp_path / "x-000.tar", range(2), pyd=lambda _: pickle.dumps(Trace()))
    assert_samples(imfeed.load(path, "train"), range(2))
    with pytest.raises(imfeed.DataError, match="label in a pickle"):
        imfeed.load(path, "train", label_key="pyd")
    with pytest.raises(imfeed.DataError, match="cannot be decoded"):
        imfeed.load(path, "train", image_key="pyd")[0]
    with pytest.raises(imfeed.DataError, match="pickles in shards are not read"):
        imfeed.load(shard(path, range(2), png=None, pyd=lambda _: pickle.dumps(Trace())), "train")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cls": lambda at: b"1.5" if at == 1 else b"%d" % at}, "not a whole number"),
        ({"png": lambda at: None if at == 1 else FILES[at]}, "has no image, only cls"),
        ({"PNG": lambda at: FILES[9] if at == 1 else None}, "has the field png twice"),
        ({"cls": None, "json": lambda at: b'{"label": %d%b' % (at, b"}" * (at != 1))}, "json field that cannot"),
    ],
)
def test_a_bad_sample_is_named_or_left_out(tmp_path, fields, cause):
    path = shard(tmp_path / "x.tar", range(3), **fields)
    with pytest.raises(imfeed.DataError, match=rf"sample of 98\.\w+ in .*x\.tar .*{cause}"):
        imfeed.load(path, "train")
    with pytest.warns(imfeed.DataWarning, match=cause):
        assert_samples(imfeed.load(path, "train", on_error="skip"), [0, 2])


def test_doubts_are_errors(tmp_path):
    with pytest.raises(imfeed.DataError, match=r"several images \(png, jpg\)"):
        imfeed.load(shard(tmp_path / "a.tar", [0], jpg=FILES.__getitem__), "train")
    mixed = [shard(tmp_path / "b.tar", [0]), shard(tmp_path / "c.tar", [1], cls=None, label=lambda _: b"1")]
    with pytest.raises(imfeed.DataError, match="under cls and under label"):
        imfeed.load(mixed, "train")
    shard(tmp_path / "b.tar.gz", [0])
    with pytest.raises(imfeed.DataError, match="one shard twice"):
        imfeed.load(tmp_path)
    write(tmp_path / "set" / "preview.png", FILES[0])
    shard(tmp_path / "set" / "000.tar", [0]), shard(tmp_path / "set" / "001.tar", [1])
    with pytest.warns(imfeed.DataWarning, match='format="webdataset"'):
        imfeed.load(tmp_path / "set")


def test_shards_that_are_cut_short(tmp_path):
    write(tmp_path / "train-000.tar", b"")
    cut = shard(tmp_path / "train-001.tar", range(3))
    write(cut, cut.read_bytes()[: 5 * 1024])
    shard(tmp_path / "train-002.tar", [3]), shard(tmp_path / "test-000.tar", [4])
    assert_samples(imfeed.load(tmp_path, "test"), [4])
    with pytest.raises(imfeed.DataError, match=r"train-000\.tar is empty"):
        imfeed.load(tmp_path, "train")
    with pytest.warns(imfeed.DataWarning, match=r"train-001\.tar ends too early"):
        assert_samples(imfeed.load(tmp_path, "train", on_error="skip"), [0, 1, 3])


@pytest.mark.parametrize("suffix", ["tar", "tgz"])
@pytest.mark.parametrize("most", [0, 30])
def test_many_shards_hold_a_bounded_number_of_descriptors(tmp_path, monkeypatch, suffix, most):
    monkeypatch.setattr(file_pool, "_MOST_HELD", most)
    paths = [shard(tmp_path / f"{at:03}.{suffix}", [at]) for at in range(40)]
    before = len(os.listdir("/dev/fd"))
    data = imfeed.load(tmp_path, "train")
    np.testing.assert_array_equal(everything(imfeed.Loader(data, 8, threads=3, dtype="uint8")), PIXELS)
    assert len(os.listdir("/dev/fd")) < before + most + 5
    assert_samples(pickle.loads(pickle.dumps(data)), range(40))
    shutil.rmtree(cache_folder())
    assert_samples(data, range(40))
    assert_samples(data.cache(), range(40))
    shard(paths[3], [9])
    with pytest.raises(imfeed.DataError, match="was changed after it was opened"):
        data.arrays()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_many_shards_are_opened_once_serve_a_forked_child_and_are_closed(tmp_path, monkeypatch):
    for at in range(20):
        shard(tmp_path / f"{at:03}.tar", [2 * at, 2 * at + 1])
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    data = imfeed.load(tmp_path, "train")
    assert_samples(data, range(40))
    with monkeypatch.context() as patch:
        patch.delattr(os, "open")
        child, same = os.fork(), False
        try:  # both read the same descriptors at once
            same = all(np.array_equal(data[at % 40][0], PIXELS[at % 40]) for at in range(200))
        finally:
            if not child:
                os._exit(int(not same))
    assert (same, os.waitpid(child, 0)[1]) == (True, 0)
    del data
    gc.collect()
    assert len(os.listdir("/dev/fd")) <= before


def test_shards_leave_most_of_a_low_limit_of_open_files(tmp_path):
    pytest.importorskip("resource")
    for at in range(100):
        shard(tmp_path / f"{at:03}.tar", [at % 40])
    program = """
import resource, sys, imfeed
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
data = imfeed.load(sys.argv[1], "train")
print(sum(int(data[at][0].sum()) for at in range(100)), len([open(sys.executable, "rb") for _ in range(32)]))
"""
    assert run_python(program, str(tmp_path)).split() == [str(PIXELS[np.arange(100) % 40].sum()), "32"]


def test_shards_are_indexed_once_and_again_after_a_change(tmp_path, monkeypatch):
    path = shard(tmp_path / "x.tar", [0, 1])
    imfeed.load(path, "train")
    with monkeypatch.context() as patch:
        patch.delattr(tars, "members")
        assert_samples(imfeed.load(path, "train"), [0, 1])
    assert_samples(imfeed.load(shard(path, [3, 2]), "train"), [3, 2])


def test_with_no_cache_to_write(tmp_path, monkeypatch):
    monkeypatch.setenv("IMFEED_HOME", str(write(tmp_path / "file", b"") / "home"))
    assert_samples(imfeed.load(shard(tmp_path / "x.tgz", [0, 1]), "train"), [0, 1])


@pytest.mark.parametrize(
    "keys",
    [
        ["22.00", "22.01", "23.00", "22.02"],
        ["cat.0", "dog.0", "cat.1", "dog.1"],
        ["a_png.rf.f3", "a_png.rf.c9", "b_png.rf.e1", "plain"],
        ["22", "22.5", "v1.2/x.y", "www.example.org"],
    ],
)
@pytest.mark.parametrize("field", ["cls", "txt"])
def test_keys_with_dots(tmp_path, keys, field):
    members = [
        (f"{key}.{name}", [FILES[at], b"%d" % at][name != "png"])
        for at, key in enumerate(keys)
        for name in ("png", field)
    ]
    data = imfeed.load(write_tar(tmp_path / "0.tar", members), "train", format="webdataset")
    assert_images(data, PIXELS[:4])
    assert list(map(int, data.labels if field == "cls" else data.columns["caption"])) == [0, 1, 2, 3]


@pytest.mark.parametrize("views", [("left", "right"), ("0", "1")])
@pytest.mark.parametrize("label", ["cls", "{}.json"])
@pytest.mark.parametrize("count", [1, 3])
def test_fields_with_dots_stay_in_their_sample(tmp_path, views, label, count):
    fields = {f"{views[0]}.png": FILES.__getitem__, f"{views[1]}.png": lambda at: FILES[at + 9]}
    fields |= {label.format(view): lambda at: b"%d" % at for view in views}
    path = shard(tmp_path / "0.tar", range(count), **{"png": None, "cls": None, **fields})
    assert_images(imfeed.load(path, "train", image_key=f"{views[1]}.png"), PIXELS[9 : 9 + count])


def test_image_key_never_drops_samples_in_silence(tmp_path):
    members = [("22.00.png", FILES[0]), ("22.00.cls", b"0"), ("22.01.png", FILES[1]), ("22.01.cls", b"1")]
    with pytest.raises(imfeed.DataError, match=r"no field '00\.png'"):
        imfeed.load(write_tar(tmp_path / "0.tar", members), "train", image_key="00.png")
    with pytest.raises(imfeed.DataError, match=r"2\.b\.png.*has no a\.png"):
        imfeed.load(
            write_tar(tmp_path / "1.tar", [("1.a.png", FILES[0]), ("2.b.png", FILES[1])]), "train", image_key="a.png"
        )
    path = write_tar(tmp_path / "2.tar", [(f"{'ab'[at // 2]}.{at % 2}.png", FILES[at]) for at in range(4)])
    with pytest.raises(imfeed.DataError, match='format="archive"'):
        imfeed.load(path, "train")
    assert_images(imfeed.load(path, "train", format="archive"), PIXELS[:4])


def test_captions_and_entries_are_fields(tmp_path):
    def document(at):
        entries = {"caption": "own", "size": {"width": at or None}, "hash": 2**62 + at, "boxes": [at], "label": at}
        return json.dumps(entries | ({"url": f"é{at}"} if at != 1 else {})).encode()

    for part in range(2):
        numbers = range(2 * part, 2 * part + 2)
        shard(
            tmp_path / f"{part}.tar",
            numbers,
            cls=None,
            json=document,
            txt=lambda at: f"thé {at}\n".encode() if at else None,
        )
    data = pickle.loads(pickle.dumps(imfeed.load(tmp_path, "train")))
    assert_samples(data, range(4))
    assert set(data.columns) == {"caption", "json.caption", "size.width", "hash", "url"}
    assert data.columns["url"].tolist() == ["é0", "", "é2", "é3"]
    np.testing.assert_array_equal(data.columns["size.width"], [np.nan, 1, 2, 3])
    assert (data.sample(3)["hash"], data.fields["caption"].kind) == (str(2**62 + 3), "text")
    ((ids, captions),) = imfeed.Loader(data, 4, shuffle=True, fields=("id", "caption"))
    assert list(captions) == [f"thé {at}" if at else "" for at in ids]


def test_a_member_is_read_only_when_its_value_is_asked_for(tmp_path):
    fields = {"txt": lambda at: b"caf\xe9" if at else b"tea", "json": lambda at: b"{" if at == 2 else b'{"n": 1}'}
    path = shard(tmp_path / "0.tar", range(3), **fields)
    data = imfeed.load(path, "train")
    assert_samples(data, range(3))
    assert data.sample(0)["caption"] == "tea"
    with pytest.raises(imfeed.DataError, match=r"98\.png in .*text_encoding="):
        data.sample(1)
    with pytest.raises(imfeed.DataError, match=r"97\.png in .*not JSON"):
        imfeed.load(path, "train", text_encoding="cp1252").sample(2)
    with pytest.warns(imfeed.DataWarning, match="left blank"):
        sample = imfeed.load(path, "train", text_encoding="cp1252", on_error="skip").sample(2)
    assert (sample["caption"], np.isnan(sample["n"])) == ("café", True)


@pytest.mark.parametrize(("field", "encoding"), [("label", "cp1252"), ("txt", "utf-16")])
def test_labels_in_text_are_decoded_as_asked(tmp_path, field, encoding):
    path = shard(tmp_path / "0.tar", range(2), cls=None, **{field: lambda at: ["café", "thé"][at].encode(encoding)})
    with pytest.raises(imfeed.DataError, match=f"line 1 of its field {field} is not UTF-8.*text_encoding="):
        imfeed.load(path, "train", label_key=field)
    data = imfeed.load(path, "train", label_key=field, text_encoding=encoding)
    assert (data.classes, data.labels.tolist()) == (["café", "thé"], [0, 1])


@pytest.mark.parametrize("holder", ["paths", "columns"])
def test_splits_within_a_shard_are_pointed_out(tmp_path, holder):
    members = []
    for at, split in enumerate(["train", "train", "val"]):
        key, entries = (f"set/{split}/{at}", {}) if holder == "paths" else (at, {"split": split})
        members += [(f"{key}.png", FILES[at]), (f"{key}.json", json.dumps({"label": at, **entries}).encode())]
    with pytest.warns(imfeed.DataWarning, match=f"train and valid, but are read as one split.*subset and {holder}"):
        data = imfeed.load(write_tar(tmp_path / "0000.tar", members), "train")
    marks = data.paths if holder == "paths" else data.columns["split"]
    assert_samples(data.subset([at for at, mark in enumerate(marks) if "val" in str(mark).split("/")]), [2])
    assert_samples(imfeed.load(write_tar(tmp_path / "train-0000.tar", members), "train"), range(3))
