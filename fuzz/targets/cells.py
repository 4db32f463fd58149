"""Objects and masks in the cells of tables, and among the members of WebDataset shards."""

import json
from contextlib import suppress
from functools import partial

import numpy as np

import imfeed
from fuzz.targets.coco_files import read_folder_of_targets, read_targets
from fuzz.targets.packing import as_tar, members
from fuzz.trials import Case, is_worded
from imfeed import transforms as T

from image_files import encoded
from support import noise

_PNG, _MASK = encoded(noise(4, 4, 3)), encoded(np.eye(4, dtype=np.uint8))
_OBJECTS = (
    {"bbox": [[0, 1, 2, 2.5], [1, 1, 1, 1]], "category": [0, 3], "iscrowd": [0, 1]},
    [{"box": [0.25, 0.25, 0.5, 0.5], "label": "cat"}],
)


def _read_cells(path, on_error):
    cell = path.read_bytes().decode(errors="replace")
    with suppress(ValueError, RecursionError):
        cell = json.loads(cell)
    table = {"image": [_PNG] * 3, "objects": [_OBJECTS[0], cell, None]}
    dataset = imfeed.from_table(table, on_error=on_error)
    list(imfeed.Loader(dataset, 2, transforms=[T.Resize((3, 5))], fields=tuple(dataset.fields), threads=0))


def cells_cases(_):
    files = {"1.png": _PNG, "2.png": _PNG, "m/1.png": _MASK}
    yield Case({"cell": json.dumps(_OBJECTS[0]).encode()}, _read_cells)
    for objects in _OBJECTS:
        rows = [{"file_name": f"{at}.png", "objects": objects, "mask_file_name": "m/1.png"} for at in (1, 2)]
        yield Case({"metadata.jsonl": "\n".join(map(json.dumps, rows)).encode()} | files, read_folder_of_targets)
        table = f'file_name,objects,mask\n1.png,"{objects}",m/1.png\n2.png,,m/1.png\n'.encode()
        yield Case({"metadata.csv": table} | files, read_folder_of_targets)
        yield Case({"a.csv": table} | files, partial(read_targets, box_format="cxcywh"), allows=is_worded)


def members_cases(_):
    def shard(document):
        named = {"1.png": _PNG, "1.json": document, "2.png": _PNG, "2.json": json.dumps(_OBJECTS[0]).encode()}
        return as_tar(members(named))

    for document in (_OBJECTS[0], {"objects": _OBJECTS[0], "label": 1, "age": 0.5}):
        yield Case({"a-000.tar": json.dumps(document).encode()}, read_targets, shard)
    sample = {
        "png": _PNG,
        "mask.png": _MASK,
        "depth.png": _MASK,
        "txt": b"A cat.",
        "json": json.dumps(_OBJECTS[1]).encode(),
    }
    named = {f"{at}.{name}": content for at in (1, 2) for name, content in sample.items()}
    yield Case({"a-000.tar": members(named)}, read_targets, as_tar)
