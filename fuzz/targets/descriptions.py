"""The files that describe a folder's images: tables, lists, captions, known layouts, mask legends and pair lists."""

import io
import json
from contextlib import suppress
from functools import partial

import numpy as np

from fuzz.targets.label_files import read_above
from fuzz.trials import Case, is_about_data, is_worded

from image_files import encoded
from support import noise

_PNG, _MASK = encoded(noise(4, 4, 3)), encoded(np.eye(4, dtype=np.uint8))


def _each_first(files, images, **options):
    """A case for each of `files`, which are read from the top folder."""
    for name, content in files.items():
        use = partial(read_above, name.count("/"), **options)
        yield Case(
            {name: content} | files | dict.fromkeys(images, _PNG), use, allows=is_worded if options else is_about_data
        )


def descriptions_cases(_):
    flat, classes = ["images/1.png", "images/2.png"], ["images/cat/1.png", "images/dog/2.png", "images/dog/3.png"]
    yield from _each_first({"meta/train.txt": b"cat/1\ndog/2\n", "meta/test.txt": b"C:\\x\\dog\\3.png\n"}, classes)
    numbered = {"train.txt": b"images/cat/1.png 2\nimages/dog/2.png 1\n", "classes.txt": b"dog\ncat\n"}
    yield from _each_first(numbered, classes)
    yield from _each_first({"metadata.csv": b'file_name,label,age,split\n1.png,a,0.5,train\n"2.png",b,,val\n'}, flat)
    rows = b'{"file_name": "1.png", "text": "A", "n": [1, 2]}\n{"file_name": "2.png", "n": [0.5, 1], "x": {"a": 1}}\n'
    yield from _each_first({"images/metadata.jsonl": rows}, flat)
    ones = {
        "train/_classes.csv": b"filename, a, b\n1.png, 1, 0\n",
        "valid/_classes.csv": b"filename, a, b\n2.png, 0, 1\n",
    }
    yield from _each_first(ones, ["train/1.png", "valid/2.png"])
    table = {"any.tsv": b"id\tdx\tage\tkfold\n1\tcat\t30\t0\n2\tdog\t4.5\t1\n"}
    for options in ({}, {"label_key": "age", "label_type": "value"}, {"label_key": "dx", "label_type": "tags"}):
        yield from _each_first(table, flat, **options)
    kaggle = {"sample_submission.csv": b"id,label\n3,0\n", "train.csv": b"id,label\n1,0\n2,1\n"}
    yield from _each_first(kaggle, ["train/1.png", "train/2.png", "test/3.png"])
    yield from _each_first({"images/1.txt": "A café, 2 cats.\n".encode(), "images/2.png.txt": b"A dog."}, flat)


def _as_matlab(content):
    """From JSON, since SciPy's reader can crash on damaged bytes. A dict of lists becomes an array of structs."""
    from scipy.io import savemat

    def array(value):
        if isinstance(value, dict):
            return np.array(list(zip(*value.values(), strict=True)), [(key, object) for key in value])
        return value

    with suppress(Exception):
        savemat(file := io.BytesIO(), {name: array(value) for name, value in json.loads(content).items()})
        return file.getvalue()
    return content


def known_layouts_cases(_):
    birds = {
        "images.txt": b"1 001.a/x.png\n2 002.b/y.png\n",
        "image_class_labels.txt": b"1 1\n2 2\n",
        "train_test_split.txt": b"1 1\n2 0\n",
    }
    yield from _each_first(birds, ["images/001.a/x.png", "images/002.b/y.png"])
    pets = {"annotations/trainval.txt": b"Bengal_1 1 1 1\npug_1 2 2 1\n", "annotations/test.txt": b"#x\npug_2 2 2 1\n"}
    yield from _each_first(pets, [f"images/{stem}.png" for stem in ("Bengal_1", "pug_1", "pug_2")])
    imagenet = ["train/n01/a.png", "train/n02/b.png", *(f"val/ILSVRC2012_val_0000000{at}.png" for at in (1, 2))]
    solution = b'ImageId,PredictionString\nILSVRC2012_val_00000002,n01 1 2 3 4\nILSVRC2012_val_00000001,"n02 0 0 1 1"\n'
    yield from _each_first({"LOC_val_solution.csv": solution}, imagenet)
    yield from _each_first({"imagenet_2012_validation_synset_labels.txt": b"n02\nn01\n"}, imagenet)


def matlab_cases(_):
    flowers = {"imagelabels.mat": b'{"labels": [1.0, 2, 1]}', "setid.mat": b'{"trnid": 1, "valid": [2], "tstid": [3]}'}
    devkit = {"meta.mat": b'{"synsets": {"ILSVRC2012_ID": [1, 2], "WNID": ["n02", "n01"]}}'}
    validation = {f"val/ILSVRC2012_val_0000000{at}.png": _PNG for at in (1, 2)}
    for files, rest in (
        (flowers, {f"jpg/image_0000{at}.png": _PNG for at in (1, 2, 3)}),
        (devkit, validation | {"ILSVRC2012_validation_ground_truth.txt": b"2\n1\n"}),
    ):
        for name, content in files.items():
            others = {other: _as_matlab(files[other]) for other in files if other != name}
            yield Case({name: content} | others | rest, partial(read_above, 0), _as_matlab)


def pairs_cases(_):
    pairs = {"images/1.png": _PNG, "images/2.png": _PNG, "masks/1.png": _MASK, "masks/2.png": _MASK}
    for name, content in {
        "_classes.csv": b"Pixel Value, Class\n0, background\n1, road\n",
        "objectInfo150.txt": b"Idx\tRatio\tName\n1\t0.15\twall\n2\t0.1\tsky, air\n",
        "class_dict.csv": b'name,r,g,b\nvoid,0,0,0\n"road",1,1,1\n',
        "train.txt": b"/x/images/1.png /x/masks/2.png\nimages\\2.png masks\\1.png\n",
        "train.csv": b"image,mask,label\nimages/1.png,masks/1.png,0\nimages/2.png,masks/2.png,1\n",
    }.items():
        yield Case({name: content} | pairs, partial(read_above, 0))
