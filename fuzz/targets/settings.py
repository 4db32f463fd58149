"""Configs, loaders' states and policy strings, whose mistakes are a ValueError or a TypeError that imfeed words."""

import json
from contextlib import suppress
from functools import partial, wraps
from unittest import mock

import yaml

import imfeed
from fuzz.targets.arrays import npy
from fuzz.trials import Case, is_worded
from imfeed import transforms as T

from served_shards import write_shards
from support import noise, numbered

_TOML = b"""version = 1
data = { source = "x.npy", quantize = false, classes = ["a", "b"], shape = [6, 6, 3], on_error = "raise" }
split = { held_out = 2, seed = 0 }
[loader]
batch_size = 2
threads = 0
fields = ["image", "id"]
[train]
shuffle = true
seed = 3
transforms = [{ RandomCrop = { size = 6, padding = 1 } }, "RandomHorizontalFlip", "Normalize"]
"""
_LOADERS = (
    {"dtype": "uint8", "layout": "NCHW", "weights": "balanced", "drop_last": True, "rank": 0, "world_size": 2},
    {"weights": [1, 2, 3, 4], "pad_last": True, "fields": ["image", "mask"], "seed": 1, "device": None},
    {
        "transforms": [
            {"RandomResizedCrop": {"size": [4, 4], "scale": [0.5, 1], "ratio": [1, 2]}},
            {"Resize": {"size": 3}},
        ]
    },
    {"transforms": [{"RandomApply": {"transforms": [{"ColorJitter": {"brightness": 0.4, "hue": 0.1}}], "p": 0.5}}]},
    {"transforms": [{"Pad": {"padding": [1, 2], "fill": 3}}, {"RandomRotation": {"degrees": 10}}, "RandAugment"]},
    {"transforms": [{"GaussianBlur": {"kernel_size": 3, "sigma": 1}}, {"Normalize": {"mean": [0.5], "std": [2]}}]},
)


def _load_nearby(folder, source, root, **options):
    """A mutated config must not send imfeed through the rest of the disk, or to a download."""
    if root != folder or any(mark in str(source) for mark in ("/", "~", "..", "*")):
        raise FileNotFoundError(source)
    return imfeed.load(source, root=root, **options | {"download": False})


def _read_config(path, _):
    nearby = wraps(imfeed.load)(lambda source, root=None, **rest: _load_nearby(path.parent, source, root, **rest))
    # A config may rightly ask for vast images and batches.
    with (
        mock.patch("imfeed.tools.config.data_section.load", nearby),
        mock.patch("imfeed.transforms.parameters.MAX_SIDE", 256),
    ):
        for loader in imfeed.from_config(path).values():
            list(loader if loader.batch_size <= 256 else ())


def config_cases(_):
    case = partial(Case, use=_read_config, allows=is_worded)
    data = {"x.npy": npy(noise(4, 6, 6, 3)), "y.npy": npy([0, 1, 0, 1])}
    yield case({"a.toml": _TOML} | data)
    for number, loader in enumerate(_LOADERS):
        config = {"version": 1, "data": {"source": "x.npy"}, "train": {"batch_size": 2, **loader}}
        yield case({"a.json": json.dumps(config).encode()} | data)
        if number % 3 == 0:
            yield case({"a.yaml": yaml.safe_dump(config).encode() + b"loader: {<<: &a {seed: !!int 1}}\n"} | data)


def _resume(make, path, _):
    state = None
    with suppress(ValueError, RecursionError):
        state = json.loads(path.read_bytes())
    loader = make()
    loader.load_state_dict(state)
    for _ in range(2):
        list(loader)
        make().load_state_dict(loader.state_dict())


def state_cases(folder):
    for data, options in (
        (numbered(7), {"shuffle": True}),
        (numbered(7), {"shuffle": "blocks", "rank": 1, "world_size": 2}),
        (numbered(7), {"weights": "balanced"}),
        (numbered(7), {"shuffle": True, "buckets": [(4, 4), (4, 6)], "transforms": [T.ToBucket()]}),
        (imfeed.load(write_shards(folder / "shards", [3, 2, 2]), "train"), {"shuffle": "shards", "lanes": 2}),
    ):
        make = partial(imfeed.Loader, data, 2, threads=0, **{"transforms": [T.RandomCrop(4)]} | options)
        next(iter(loader := make()))
        yield Case({"state": json.dumps(loader.state_dict()).encode()}, partial(_resume, make), allows=is_worded)


def _augment(path, _):
    policy = T.TimmAugment(path.read_bytes().decode(errors="replace"))
    list(imfeed.Loader(imfeed.from_arrays(noise(4, 6, 6, 3)), 4, transforms=[policy], threads=0))


def policy_cases(_):
    for text in (b"rand-m9-mstd0.5-inc1-mmax20-n3-p1", b"rand-t3aw-n2", b"original-mstd0.5", b"augmix-m5-w4-d2-a0.5"):
        yield Case({"policy": text}, _augment, allows=is_worded)
