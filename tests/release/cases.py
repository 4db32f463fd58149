"""What the release does, as named cases that return plain JSON. Each runs in an empty folder, on the public API only.

Pixels are hashed where they are 8-bit. Floats are sampled, since their last bits may differ between machines.
"""

import contextlib
import hashlib
import inspect
import io
import itertools
import json
import re
import runpy
import shutil
import sys
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from release.inputs import FILES, WRITERS, pixels, png, store

import imfeed
from imfeed import nerf
from imfeed import transforms as T

from support import extra, write

STORED = Path(__file__).parent / "stored"
CASES = {}


def case(group, variants):
    """A case for each variant. Variants are names, or a mapping from names to the function's argument."""

    def register(function):
        for name in variants:
            assert name not in CASES.setdefault(group, {})
            CASES[group][name] = partial(function, variants[name] if isinstance(variants, dict) else name)
        return function

    return register


def stored(group):
    path = STORED / f"{group}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def run(group, name, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return json.loads(json.dumps(CASES[group][name](*arguments)))


def sha(content):
    return hashlib.sha256(content).hexdigest()[:20]


def summary(array):
    if isinstance(array, tuple | list):
        return list(map(summary, array))
    kind = f"{str(array.dtype).removeprefix('torch.')} {list(array.shape)}"
    if "float" not in kind:
        array = np.asarray(array)
        return [kind, array.tolist() if array.size <= 40 else sha(array.tobytes())]
    flat = np.asarray(array.float() if hasattr(array, "float") else array).astype(float).ravel()
    # Uneven weights, so that a pixel that moves counts as well as one that changes.
    sums = [part @ (pixels(len(part)) / 255) / len(part) ** 0.5 for part in np.array_split(flat, min(6, len(flat)))]
    return [kind, np.round([*flat[np.linspace(0, len(flat) - 1, 6).astype(int)], *sums], 6).tolist()]


def images_of(dataset):
    return sha(b"".join(repr(image.shape).encode() + image.tobytes() for image, _ in dataset))


def contents(dataset):
    def typed(array):
        return None if array is None else ["text" if array.dtype.kind in "UOT" else str(array.dtype), array.tolist()]

    columns = {name: typed(column) for name, column in dataset.columns.items()}
    return {"labels": typed(dataset.labels), "classes": dataset.classes, "count": dataset.num_classes} | columns


def whole(dataset):
    return contents(dataset) | {"shape": dataset.shape, "images": images_of(dataset)}


def outcome(function, *arguments, **options):
    """A refusal is behaviour too. Its wording is free to change."""
    try:
        return function(*arguments, **options)
    except (imfeed.DataError, ValueError, TypeError, FileNotFoundError) as error:
        kinds = (imfeed.DataError, ValueError, TypeError, FileNotFoundError)
        return next(kind.__name__ for kind in kinds if isinstance(error, kind))


def each_split(describe, source, **options):
    def read():
        data = imfeed.load(source, **options)
        return [[split, outcome(lambda split=split: describe(data[split]))] for split in data]

    return outcome(read)


def numbered(count=23, seed=0, shape=(8, 8, 3)):
    return imfeed.from_arrays(pixels(count, *shape, seed=seed), np.arange(count) ** 2 % 7 % 3, classes=list("abc"))


def scene():
    poses = np.tile(np.eye(4, dtype=np.float32), (3, 1, 1))
    poses[:, :3, 3] = np.arange(9).reshape(3, 3)
    np.savez("scene.npz", images=pixels(3, 3, 4, 3) / np.float32(255), poses=poses, focal=5.0)
    return nerf.load("scene.npz", "train", held_out=[2])


# Signatures. Here alone a mapping may gain keys.


def parameters(function):
    found, required = {}, []
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            found["**" if each.kind is each.VAR_KEYWORD else "*"] = True
        elif each.name != "self":
            place = {each.KEYWORD_ONLY: "keyword", each.POSITIONAL_ONLY: f"only {at}"}.get(each.kind, at)
            found[each.name] = f"{place}" if each.default is each.empty else f"{place} = {each.default!r}"
            required += [each.name] * (each.default is each.empty)
    return found | {"(required)": sorted(required)}


@case("signatures", {"imfeed": imfeed, "transforms": T, "nerf": nerf})
def module_signatures(module):
    members = {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}
    never_called = {"Dataset", "DataError", "DataWarning", "Transform", "Scene", "View"}
    return {name: name in never_called or not callable(each) or parameters(each) for name, each in members.items()}


EPOCHS = "set_epoch forever batch state_dict load_state_dict batch_size seed sampler batch_sampler"
MEMBERS = {
    "Dataset": (numbered, "shape labels classes num_classes columns split subset drop take stats arrays cache"),
    "Loader": (lambda: imfeed.Loader(numbered()), f"{EPOCHS} explain dataset skipped"),
    "Report": (lambda: imfeed.check({"train": numbered()}), "ok leaks groups findings to_html to_dict"),
    "RayLoader": (lambda: nerf.RayLoader(scene()), f"{EPOCHS} scene"),
    "Scene": (scene, "images alpha poses height width focal intrinsics distortion near far names skipped view rays"),
    "View": (lambda: scene().view(0), "image pose height width focal near far"),
}


@case("signatures", MEMBERS)
def member_signatures(entry):
    owner = entry[0]()
    return {name: not callable(each := getattr(owner, name)) or parameters(each) for name in entry[1].split()}


COMMANDS = ["", "demo", "info", "show", "bench", "check", "pack", "download", "cache", "cache clear"]


@case("signatures", {f"command {name}".strip(): name for name in COMMANDS})
def flags(command):
    argv = ["imfeed", *command.split(), "--help"]
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(io.StringIO()) as printed:  # noqa: SIM117
        with contextlib.suppress(SystemExit):
            runpy.run_module("imfeed", run_name="__main__")
    usage, options = printed.getvalue().partition("\nCommands:")[0].split("\nOptions:")
    arguments = usage.partition("\n\n")[0].partition("[OPTIONS]")[2]
    found = (
        {} if "COMMAND" in arguments else {"(arguments)": arguments.split()}
    )  # Click's versions word that differently
    for entry in re.split(r"\n  (?=-)", options)[1:]:
        head = re.split(r"  |\n", entry)[0]
        value = re.sub(r"(^|(?<= ))(-[\w-]+,?|/)", "", head).strip()
        choices = dict.fromkeys(value.strip("[]").split("|"), True) if "|" in value else bool(value)
        default = re.search(r"\[default: ([^;\]]*)", " ".join(re.sub(r"-\n +", "-", entry).split()))
        for flag in re.findall(r"(?:^|(?<= ))-[\w-]+", head):
            found[flag] = {"takes": choices} | ({"default": default[1]} if default else {})
    return found


OPTIONS = {
    "image_key": "missing",
    "label_key": "age",
    "classes": list("xyz"),
    "shape": (4, 16, 1),
    "layout": "NCHW",
    "quantize": True,
    "channels": 1,
    "exif_rotate": False,
    "variant": "digits",
}


@case("signatures", {f"format {kind}": kind for kind in WRITERS})
def format_options(kind):
    """What each option does, beside what its default does. One that the format lacks raises TypeError."""
    load = partial(imfeed.load, store(kind, "data", train=[1, 0, 2]), "train", format=kind.split()[0])
    choices = {"(defaults)": {}} | {name: {name: value} for name, value in OPTIONS.items()}

    def read(options):
        return sha(json.dumps(whole(load(**options)), sort_keys=True).encode())

    return {name: found for name, options in choices.items() if (found := outcome(read, options)) != "TypeError"}


# Orders.

WEIGHTS = np.arange(23) % 5 / 4
ORDERS = {
    "plain": {},
    "shuffled": {"shuffle": True},
    "another seed": {"shuffle": True, "seed": 2**40 + 1},
    "blocks": {"shuffle": "blocks"},
    "weights": {"weights": WEIGHTS},
    "balanced": {"weights": "balanced"},
    "drop_last": {"shuffle": True, "drop_last": True},
    "pad_last": {"shuffle": True, "pad_last": True},
    "plain pad_last": {"pad_last": True},
}


def ids(batches):
    """A ? marks padding or a stand-in."""
    rows = (zip(batch.id.tolist(), batch.mask.tolist(), strict=True) for batch in batches)
    return " | ".join(" ".join(f"{sample}{'' if real else '?'}" for sample, real in row) for row in rows)


def two_epochs(make, **options):
    loader = make(fields=("id", "mask"), **options)
    return [ids(loader), ids(loader)]


def on_ranks(make, options):
    ranks = [(0, 1), (0, 3), (1, 3), (2, 3)]
    return {
        f"{rank} of {size}": outcome(two_epochs, make, rank=rank, world_size=size, **options) for rank, size in ranks
    }


@case("orders", ORDERS)
def order(options):
    return on_ranks(partial(imfeed.Loader, numbered(), 4), options)


@case("orders", {f"rays {name}": options for name, options in ORDERS.items() if "weights" not in options})
def ray_order(options):
    return on_ranks(partial(nerf.RayLoader, scene(), 5), options)


@case("orders", {f"large {name}": ORDERS[name] for name in ("shuffled", "blocks", "balanced")})
def large_order(options):
    data = numbered(150_001, shape=(1, 1, 1))
    loaders = [imfeed.Loader(data, 4096, fields="id", rank=size - 1, world_size=size, **options) for size in (1, 2)]
    return [summary(np.concatenate([batch.id for batch in loader])) for loader in loaders * 2]


SPLITS = {"plain": {}, "seed": {"seed": 3}, "tail": {"shuffle": False}, "stratify": {"stratify": True}}
SPLITS |= {"groups": {"groups": np.arange(23) // 3}, "text groups": {"groups": [f"g{at % 11}" for at in range(23)]}}


@case("orders", {f"split {name}": options for name, options in SPLITS.items()})
def split(options):
    def parts(held_out, **more):
        views = numbered().split(held_out, **options | more)
        return [ids(imfeed.Loader(view, 99, fields=("id", "mask"))) for view in views]

    return [parts(7), parts(0.25), outcome(parts, 7, shuffle=False), outcome(parts, 7, stratify=True)]


def folder(seed=0):
    for at in range(20):
        write(Path(f"folder{seed}/{'abc'[at % 3]}/{at}.png"), png(pixels(8, 8, 3, seed=100 * seed + at)))
    return imfeed.load(f"folder{seed}", "train")


def damaged():
    folder()
    for name in ("a/3", "b/10", "c/17"):
        write(Path(f"folder0/{name}.png"), png(pixels(8, 8, 3))[:99])
    return imfeed.load("folder0", "train", on_error="skip")


VIEWS = {
    "from_arrays": numbered,
    "from_sequence": lambda: imfeed.from_sequence(list(numbered())),
    "repeats": lambda: numbered().subset([5, 5, 2, 22, 5, 0, 2, 9, 9, 1, 4]),
    "mask": lambda: numbered().subset(np.arange(23) % 3 > 0),
    "drop and take": lambda: numbered().drop([0, 3]).take(12),
    "split of split": lambda: folder().split(3)[0].split(0.25, seed=1)[0],
    "concat": lambda: imfeed.concat([numbered(5), folder()]),
    "concat of one": lambda: imfeed.concat([folder()]),
    "concat of one view": lambda: imfeed.concat([numbered().split(5)[0]]),
    "concat of views": lambda: imfeed.concat([numbered().subset([7, 7, 3]), folder().split(9)[1]]),
    "concat with itself": lambda: imfeed.concat([data := numbered(6), data]),
    "concat of both parts": lambda: imfeed.concat(numbered().split(5)),
    "nested concat": lambda: imfeed.concat([imfeed.concat([numbered(4), folder()]), numbered(5, 1)]),
    "nested view": lambda: imfeed.concat([numbered(5, 1), imfeed.concat([numbered(4), folder()]).split(8)[1]]),
    "view of concat": lambda: imfeed.concat([numbered(9), folder()]).split(9)[0],
    "cache": lambda: folder().cache(),
    "cache of arrays": lambda: numbered().cache(),
    "cache of sequence": lambda: imfeed.from_sequence(list(numbered())).cache(),
    "cache of view": lambda: folder().split(5)[0].cache(),
    "view of cache": lambda: folder().cache().split(5)[0],
    "cache of concat": lambda: imfeed.concat([numbered(5), folder()]).cache(),
    "concat of cached": lambda: imfeed.concat([folder().cache(), folder(1).take(7).cache(max_side=8)]),
    "max_side": lambda: folder().cache(max_side=5),
    "idle max_side": lambda: folder().cache(max_side=50),
    "max_side of arrays": lambda: numbered().cache(max_side=5),
    "idle max_side of arrays": lambda: numbered().cache(max_side=50),
    "max_side of concat": lambda: imfeed.concat([numbered(5), folder()]).cache(max_side=5),
    "max_side twice": lambda: folder().cache(max_side=6).cache(max_side=4),
    "stand-ins": damaged,
    "stand-ins in view": lambda: damaged().split(4)[0],
    "stand-ins in concat": lambda: imfeed.concat([numbered(5), damaged()]),
    "stand-ins in cache": lambda: damaged().cache(),
}


@case("orders", VIEWS)
def view_order(make):
    """With pixels, since ids key the draws."""
    make = partial(imfeed.Loader, make(), 99, transforms=[T.RandomCrop(3)], dtype="uint8")
    batch = make(shuffle=True, fields=("image", "label")).batch(1, 0)
    return [*two_epochs(make), *two_epochs(make, shuffle=True), *summary(batch)]


# States.


def resumed(make, state):
    """Only a stored state has to load: the states of later releases may look different."""
    if state is None:
        loader = make(fields=("id", "mask"), seed=7)
        loader.set_epoch(2)
        next(iter(loader))
        state = loader.state_dict()
    loader = make(fields=("id", "mask"))
    loader.load_state_dict(state)
    return {"state": state, "next": ids(itertools.islice(loader.forever(), 4))}


@case("states", VIEWS)
def view_state(make, state=None):
    return resumed(partial(imfeed.Loader, make(), 4, shuffle=True), state)


@case("states", ORDERS)
def order_state(options, state=None):
    return resumed(partial(imfeed.Loader, numbered(), 4, **options), state)


@case("states", list(WRITERS))
def format_state(kind, state=None):
    # More samples than a fingerprint looks at.
    data = imfeed.load(store(kind, "data", train=[at % 3 for at in range(37)]), "train", format=kind.split()[0])
    return resumed(partial(imfeed.Loader, data, 4, shuffle=True), state)


PACKED = {f"packed {encoding}": FILES / f"{encoding}.tfrecords" for encoding in ("raw", "png", "jpeg")}


@case("states", PACKED | {"jpeg folder": FILES / "photos"})
def file_state(path, state=None):
    data = imfeed.load(path, "train")
    return resumed(partial(imfeed.Loader, data, 2, transforms=[T.CenterCrop(8)], shuffle=True), state)


@case("states", ["rays"])
def ray_state(_, state=None):
    return resumed(partial(nerf.RayLoader, scene(), 5, shuffle=True), state)


# Pixels.

NORMALIZE = T.Normalize((0.4, 0.5, 0.6), (0.2, 0.25, 0.3))
FLIP, JITTER = T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4, 0.1)
MODES = ("nearest", "bilinear", "bicubic")
TRANSFORMS = {
    "nothing": [],
    **{f"Resize {mode}": [T.Resize((9, 25), mode)] for mode in MODES},
    "Resize max_size": [T.Resize(10, max_size=11, antialias=False)],
    **{f"RandomResizedCrop {mode}": [T.RandomResizedCrop(11, interpolation=mode)] for mode in MODES},
    **{f"RandomCrop {m}": [T.RandomCrop(15, 3, padding_mode=m)] for m in ("constant", "edge", "reflect", "symmetric")},
    "RandomCrop pad_if_needed": [T.RandomCrop(22, pad_if_needed=True)],
    "CenterCrop": [T.CenterCrop((9, 23))],
    "Crop and Pad": [T.Crop(1, 2, 9, 11), T.Pad((1, 2, 3, 4), fill=1)],
    "flips": [FLIP, T.RandomVerticalFlip(), FLIP],
    "RandomRoll": [T.RandomRoll()],
    **{f"RandomRotation {mode}": [T.RandomRotation(40, mode)] for mode in MODES},
    "RandomRotation expand": [T.RandomRotation(40, expand=True), T.CenterCrop(18)],
    **{f"RandomAffine {m}": [T.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 9, m, fill=1, center=(5, 6))] for m in MODES},
    "Grayscale": [T.Grayscale()],
    "RandomGrayscale": [T.RandomGrayscale(0.5)],
    "GaussianBlur": [T.GaussianBlur((3, 5))],
    "ColorJitter": [JITTER],
    "RandomInvert": [T.RandomInvert()],
    "RandomSolarize": [T.RandomSolarize(1)],
    "RandomPosterize": [T.RandomPosterize(3)],
    "RandomAutocontrast": [T.RandomAutocontrast()],
    "RandomEqualize": [T.RandomEqualize()],
    "RandomAdjustSharpness": [T.RandomAdjustSharpness(2)],
    "RandomErasing": [T.RandomErasing(), T.RandomErasing(value="random")],
    "Cutout": [T.Cutout(6), T.Cutout(5, 0.5, "random")],
    "RandAugment": [T.RandAugment()],
    "TrivialAugmentWide": [T.TrivialAugmentWide(interpolation="bilinear")],
    **{f"AutoAugment {policy}": [T.AutoAugment(policy)] for policy in ("imagenet", "cifar10", "svhn")},
    "Compose": [FLIP, T.Compose([T.RandomCrop(12), T.Compose([FLIP])])],
    "RandomApply": [T.RandomApply([JITTER, T.RandomCrop(9)], 0.6), T.Resize((8, 8))],
    "RandomChoice": [T.RandomChoice([FLIP, JITTER, T.RandomApply([T.Cutout(5)])], [1, 2, 3])],
    "Normalize": [T.RandomCrop(16, 2), FLIP, NORMALIZE],
    "after Normalize": [NORMALIZE, T.RandomCrop(16, 2), T.RandomErasing(value="random")],
    "resampled after Normalize": [NORMALIZE, T.RandomResizedCrop(9), T.GaussianBlur(3)],
}
OF_LOADERS = {
    "RandomSolarize at a level": [T.RandomSolarize(128)],
    "Views": [T.RandomCrop(14), T.Views([FLIP, JITTER], [FLIP, T.RandomResizedCrop(7)], []), T.Cutout(3)],
    # NumPy promises the stream of raw bits, and not those of a Generator's methods.
    "Map": [FLIP, T.Map(lambda image, rng: image ^ np.uint8(rng.bit_generator.random_raw() % 256)), T.RandomCrop(9)],
    "MixUp": [FLIP, T.MixUp(0.8)],
    "CutMix": [FLIP, T.CutMix(num_classes=5)],
    "either mix": [NORMALIZE, T.RandomChoice([T.MixUp(0.2), T.CutMix()])],
    "mix by chance": [T.RandomApply([T.MixUp(2)]), NORMALIZE],
}


def dull(channels=3):
    """Short of black and white, so that there is contrast to stretch."""
    return pixels(24, 17, 20, channels) // 4 * 3 + 20


@case("pixels", TRANSFORMS | OF_LOADERS)
def loaded(transforms):
    def batch(channels, **options):
        data = imfeed.from_arrays(dull(channels), np.arange(24) % 3)
        make = partial(imfeed.Loader, data, transforms=transforms, shuffle=True, seed=3)
        images, labels = make(**{"batch_size": 24} | options).batch(1, 0)
        return summary([images, labels] if labels.ndim > 1 else images)

    levels = {f"{channels} channels": outcome(batch, channels, dtype="uint8") for channels in (1, 3, 4)}
    return levels | {"float": batch(3), "rank": batch(3, batch_size=8, rank=1, world_size=3, layout="NCHW")}


@case("pixels", {f"augment {name}": transforms for name, transforms in TRANSFORMS.items()})
def augmented(transforms):
    floats, torch = dull() / np.float32(255), extra("torch")
    batches = [dull(), floats, *(torch.from_numpy(each).permute(0, 3, 1, 2) for each in (dull(), floats))]
    return [summary(imfeed.augment(batch, transforms, step=5, seed=2, rank=1)) for batch in batches]


HANDOVERS = {"numpy": (None, "NCHW"), "torch": (None, "NHWC", "channels_last")}


@case("pixels", {f"{to} {dtype}": (to, dtype) for to in HANDOVERS for dtype in ("uint8", "float32", "float16")})
@case("pixels", {"torch bfloat16": ("torch", "bfloat16")})
def handed_over(entry):
    to, dtype = entry
    extra(to)
    lists = [[FLIP]] if dtype == "uint8" else [[FLIP], [FLIP, NORMALIZE]]
    make = partial(imfeed.Loader, numbered(), 5, to=to, dtype=dtype, fields=("image", "label", "id", "mask"))
    return [summary(make(transforms=each, layout=layout).batch(0, 1)) for each in lists for layout in HANDOVERS[to]]


PHOTOS = {
    "crop": [T.RandomResizedCrop(16), FLIP],
    "resize": [T.Resize(12), T.CenterCrop(12)],
    "cut": [T.RandomCrop(20)],
}


@case("pixels", {f"jpeg {name}": transforms for name, transforms in PHOTOS.items()})
def photos(transforms):
    """Later epochs may decode only a part of a file that has proved sound."""
    data = imfeed.load(FILES / "photos", "train")
    views = [data, data.cache(), data.cache(max_side=48)]
    loaders = [imfeed.Loader(view, 99, transforms=transforms, shuffle=True, dtype="uint8") for view in views]
    return [[summary(batch.image) for _ in range(2) for batch in loader] for loader in loaders]


@case("pixels", {"weighted repeats": {"weights": WEIGHTS}, "padding": {"pad_last": True, "batch_size": 30}})
def repeated(options):
    options = {"batch_size": 23, "fields": ("image", "mask"), "dtype": "uint8"} | options
    return summary(imfeed.Loader(numbered(), transforms=[T.RandomCrop(4)], **options).batch(1, 0))


@case("pixels", ["rays"])
def rays(_):
    make = partial(nerf.RayLoader, scene(), 9, shuffle=True, fields=("origins", "directions", "colors", "view"))
    batch, centred = make().batch(1, 0), make(pixel_centers=True, normalize=True).batch(1, 0)
    points = nerf.sample_along(batch.origins, batch.directions, 2, 6, 4, step=3, seed=1)
    return summary([batch, centred, points, nerf.positional_encoding(batch.colors, 2)])


# Labels. Formats number some of these differently, and each keeps its own way.

LABELS = {  # of train, of test, and what `classes=` is given
    "integers": ([2, 0, 1, 0], [1, 2], ["x", "y", "z"]),
    "gaps": ([7, 2, 2, 5], [9, 5], list("abcdefghij")),
    "past nine": ([10, 2, 1, 2], [2, 10], ["10", "2", "1"]),
    "negative": ([1, -1, 0, 1], [-1, -1], ["x", "y"]),
    "whole floats": ([2.0, 0.0, 1.0, 0.0], [1.0, 2.0], ["x", "y", "z"]),
    "fractions": ([0.5, 2.0, 1.25, 0.0], [1.5, 2.0], ["x", "y", "z"]),
    "text": (["dog", "cat", "Emu", "cat"], ["dog", "dog"], ["dog", "Emu", "ant", "cat"]),
    "text that train lacks": (["dog", "cat", "dog", "cat"], ["dog", "ant"], ["dog", "cat"]),
    "digits": (["10", "2", "1", "2"], ["2", "10"], ["2", "10", "1"]),
    "padded digits": (["01", "00", "02", "00"], ["02", "01"], ["x", "y", "z"]),
    "digits and text": (["10", "2", "b", "2"], ["2", "10"], ["b", "2", "10"]),
    "one-hot": ([[0, 0, 1], [1, 0, 0], [0, 1, 0], [1, 0, 0]], [[0, 1, 0], [1, 0, 0]], ["x", "y", "z"]),
    "multi-hot": ([[0, 1, 1], [1, 0, 0], [0, 0, 0], [1, 0, 1]], [[0, 1, 0], [1, 0, 0]], ["x", "y", "z"]),
    "rows of one": ([[2], [0], [1], [0]], [[1], [2]], ["x", "y", "z"]),
}
NUMBERS, ROWS = ["integers", "gaps", "past nine"], ["one-hot", "multi-hot", "rows of one"]
HOLDS = {
    **dict.fromkeys(["cifar pickles", "cifar rows", "mat", "stl10", "celeba"], NUMBERS),
    **dict.fromkeys(["idx", "emnist"], (*NUMBERS, "negative", *ROWS)),
    **dict.fromkeys(
        ["images", "archive zip", "archive tar", "lsun", "csv pixels", "csv names"],
        tuple(name for name in LABELS if name not in ROWS),
    ),
}


@case("labels", {f"{kind}: {name}": (kind, name) for kind in WRITERS for name in HOLDS.get(kind, LABELS)})
def labels_of_files(entry):
    kind, (train, test, classes) = entry[0], LABELS[entry[1]]
    read = partial(each_split, contents, store(kind, "data", train=train, test=test), format=kind.split()[0])
    found = {"plain": read()}
    if kind.split()[0] in ("idx", "emnist", "numpy", "webdataset", "tfrecord", "parquet", "arrow", "csv"):
        found["with classes"] = read(classes=classes)
    if len(alone := list(Path("data").glob("test*"))) == 1:
        found["test alone"] = each_split(contents, alone[0])
    return found


@case("labels", {f"in Python: {name}": entry for name, entry in LABELS.items()})
def labels_in_python(entry):
    (train, test, classes), images = entry, pixels(4, 8, 8, 3)
    arrays = partial(imfeed.from_arrays, images, train)
    makers = {
        "arrays": arrays,
        "with classes": partial(arrays, classes=classes),
        "sequence": lambda: imfeed.from_sequence(list(zip(images, train, strict=True))),
        "concat": lambda: imfeed.concat([arrays(), imfeed.from_arrays(images[:2], test)]),
        "concat with unlabelled": lambda: imfeed.concat([arrays(), imfeed.from_arrays(images[:2])]),
        "cached view": lambda: arrays().subset([3, 1]).cache(max_side=4),
    }
    return {name: outcome(lambda make=make: contents(make())) for name, make in makers.items()}


# Detection. Each kind's pixels are of its own level, which tells whose were read.

FIRST = ["idx", "cifar rows", "numpy npz", "tfrecord raw", "lsun", "celeba", "emnist"]
KINDS = [
    *FIRST,
    "mat",
    "stl10",
    "images",
    "archive zip",
    "webdataset cls",
    "parquet",
    "arrow",
    "csv pixels",
    "csv names",
]
MIXES = {kind: [(kind, ".", 3)] for kind in WRITERS}
MIXES |= {f"{one} beside {two}": [(one, ".", 3), (two, ".", 3)] for one, two in itertools.combinations(KINDS, 2)}
del MIXES["csv pixels beside csv names"]  # they have the same file names
MIXES |= {f"{kind} beside many images": [(kind, ".", 3), ("images", ".", 9)] for kind in KINDS if kind != "images"}
MIXES |= {f"{kind} at depth {n}": [(kind, "d/" * n, 3)] for kind in ("idx", "parquet", "images") for n in (3, 4)}
MIXES |= {
    f"{one} above {two}": [(one, ".", 3), (two, "raw", 3)]
    for one, two in itertools.permutations(["idx", "numpy npz", "images", "archive zip", "parquet"], 2)
}
NOTES = ["mean.npy", "labels.npy", "features.npy", "labels.csv", "README.txt", "preview.png", ".hidden/x_train.npy"]


def whose(dataset):
    return f"{len(dataset)} of {sorted({list(WRITERS)[image.max()] for image, _ in dataset})} in {dataset.classes}"


def detected():
    found = {}
    for source in ("data", "data/*", "data/**/*"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            found[source] = [each_split(whose, source), *["warns"] * any(caught)]
    return found


@case("detection", MIXES)
def mix(parts):
    for kind, place, count in parts:
        labels = [at % 2 for at in range(count)]
        store(kind, Path("data", place), list(WRITERS).index(kind), train=labels, test=labels[:2])
    return detected()


@case("detection", {f"{kind} with {note}": (kind, note) for kind in ("images", "idx", "parquet") for note in NOTES})
def with_note(entry):
    kind, note = entry
    np.save(array := io.BytesIO(), np.zeros(9))
    content = {".npy": array.getvalue(), ".png": png(np.full((8, 8, 3), list(WRITERS).index("images"), np.uint8))}
    write(Path("data", note), content.get(Path(note).suffix, b"name,label\n00.png,1\n"))
    return mix([(kind, ".", 9)])


@case("detection", ["shard with its table"])
def shard_notes(_):
    store("parquet", "data", list(WRITERS).index("parquet"), **{"train-00000": [0]})
    return mix([("webdataset cls", ".", 3)])


# Packing.


def with_columns():
    return imfeed.load(store("numpy npz", "data", train=["dog", "cat", "émeu", "cat", "dog"]), "train")


PACKS = {
    "unlabelled": (lambda: imfeed.from_arrays(pixels(3, 5, 4, 1)), {}),
    "labels": (lambda: imfeed.from_arrays(pixels(3, 5, 4, 4), [300, -1, 0]), {}),
    "classes and columns": (with_columns, {}),
    "shards": (with_columns, {"shards": 3}),
    "view of concat": (VIEWS["view of concat"], {}),
    "skipped": (damaged, {}),
    "transforms": (numbered, {"transforms": [T.RandomResizedCrop(6), FLIP], "seed": 4}),
    "size": (numbered, {"size": (5, 7)}),
    **{
        f"preset {preset}": (partial(numbered, 3, shape=shape), {"preset": preset, "size": (16, 16), "seed": 1})
        for shape, presets in [
            ((218, 178, 3), "celeba celeba-syn-inward celeba-syn-outward"),
            ((24, 48, 3), "lsun mp3d"),
        ]
        for preset in presets.split()
    },
}


@case("packing", PACKS)
def packed_bytes(entry):
    paths = imfeed.pack(entry[0](), "out.tfrecords", **entry[1])
    return {Path(path).name: sha(Path(path).read_bytes()) for path in paths}


@case("packing", PACKED)
def packed_file(path):
    return each_split(whole, path)


# Configs.


@case("configs", ["config.toml", "config.yaml", "config.json"])
def config(name):
    if name.endswith(".yaml"):
        extra("yaml")
    store("numpy npz", "project/data", train=[at % 3 for at in range(20)], test=[2, 1, 0])
    loaders = imfeed.from_config(shutil.copy(FILES / name, "project"))
    return {split: [len(loader), *summary(loader.batch(1, 0))] for split, loader in loaders.items()}
