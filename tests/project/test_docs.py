"""The examples in docstrings and in the manual run as they stand, and the manual's links lead somewhere.

A page's blocks run in order and share their names. The page's function in `SETTINGS`, if it has one, first makes the
files that they speak of, and after its `yield` looks at what they gave. `test_guides.py` runs the guides.
"""

import doctest
import importlib
import pickle
import re
import runpy
import shlex
import shutil
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from PIL import Image

import imfeed
from imfeed.formats.detect import plugins
from imfeed.tools.cli import main

from archives import write_tar, write_zip
from image_files import encoded, scenery, write_images
from launching import PROGRAMS, needs
from loopback import loopback_server
from manual import GUIDES, PAGES, blocks_of, prose_of
from scenes import write_blender
from served_shards import served, write_shards
from support import PROJECT, everything, extra, idx_bytes, noise, real, write, write_cifar_batch
from tfrecords import flip_byte, write_records

SOURCE = PROJECT / "src"
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in SOURCE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)
# These install, time or test the project, which a test cannot do.
NOT_RUN = ("python3 -m venv ", "pip install ", "apt-get install ", "pytest ", "python -m benchmarks")
# These blocks are run by the programs that have already paid for importing their framework.
IN_PROGRAMS = {"for_keras(": "with_keras.py", "jax.NamedSharding": "with_jax.py", "tf.io": "with_tensorflow.py"}
IN_PROGRAMS |= dict.fromkeys(("for_transformers(", "for_accelerate("), "with_trainers.py")
SETTINGS = {}


def setting(function):
    SETTINGS[function.__name__.removeprefix("for_")] = contextmanager(function)
    return function


def write_photos(top="photos"):
    names = [f"{split}/{kind}/{number}.jpg" for split in ("train", "val") for kind in ("cat", "dog") for number in "12"]
    images = (image[: 300 - 20 * place, : 200 + 14 * place] for place, image in enumerate(scenery(len(names), 300)))
    return [write(Path(top, name), encoded(image, "JPEG")) for name, image in zip(names, images, strict=True)]


def write_cifar10(batch_size):
    folder = Path("data/cifar-10-batches-py")
    for seed, name in enumerate([*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]):
        write_cifar_batch(folder / name, batch_size, seed)
    write(folder / "batches.meta", pickle.dumps({"label_names": list("abcdefghij")}))


def write_shard(path, seed=0):
    write_tar(Path(path), [(f"{seed}.png", encoded(noise(4, 4, 3, seed=seed))), (f"{seed}.cls", b"1")])


def write_pixel_csv(path, seed=0):
    np.savetxt(path, np.c_[np.arange(5), noise(5, 784, seed=seed)], "%d", ",")


def write_parquet(path):
    columns = {"img": [encoded(image) for image in noise(2, 4, 4, 3)], "fine_label": [9, 5], "coarse_label": [1, 0]}
    path.parent.mkdir(parents=True)
    extra("pyarrow.parquet").write_table(extra("pyarrow").table(columns), path)


@setting
def for_quickstart(page):
    write_photos()
    yield
    assert (page.names["images"].shape, sorted(page.names["labels"])) == ((4, 224, 224, 3), [0, 0, 1, 1])
    assert Path("batch.png").exists()


@setting
def for_torchvision(page):
    extra("torchvision")
    yield
    assert f"# {page.names['T'].from_torchvision(page.names['theirs'])}\n" in blocks_of("torchvision")[0][1]


@setting
def for_timm(page):
    data = extra("timm.data")
    write_photos()
    yield
    deit = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
    mixup = data.Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=2)
    written = page.names["loader"]
    translated = written.replace(transforms=[data.create_transform(224, is_training=True, **deit), mixup])
    assert written.batch(0, 0).label.shape == (4, 2)
    extra("torch").testing.assert_close(tuple(written.batch(0, 0)), tuple(translated.batch(0, 0)))


@setting
def for_archives(page):
    write_zip(Path("photos.zip"), [(str(path), path.read_bytes()) for path in write_photos()])
    for number in range(147):
        write_shard(f"shards/train-{number:06}.tar", number)
    yield
    assert (list(page.names["photos"]), len(page.names["train"])) == (["train", "valid"], 147)


@setting
def for_formats(page):
    write_photos()
    write_images(Path("scenes"), ["a.png", "b.png"])
    Path("scenes/labels.csv").write_text('file,labels\na.png,"desert,trees"\nb.png,sea\n')
    Path("scenes/flags.csv").write_text("file,trees,sea,desert\na.png,1,0,1\nb.png,0,1,0\n")
    faces = extra("pyarrow").table({"image": [encoded(noise(4, 4, 3))], "age": [31.5]})
    extra("pyarrow.parquet").write_table(faces, "faces.parquet")
    yield
    tags = [[1, 0, 1], [0, 1, 0]]
    assert [data["train"].labels.tolist() for data in page.loaded] == [tags, tags, [31.5], [1, 1, 0, 0]]


@setting
def for_coco(page):
    extra("pycocotools.mask")
    shutil.copytree(real("targets/coco"), "coco")
    yield
    assert page.names["batch"].image.shape == (2, 3, 512, 512)
    assert page.names["sample"]["segmentation"].shape == page.names["sample"]["objects"]["masks"].shape[1:]
    assert page.names["results"][0]["category_id"] == 13


@setting
def for_descriptions(page):
    write_images(Path("food-101/images"), ["pie/1.jpg", "pie/2.jpg", "soup/1.jpg"])
    write(Path("food-101/meta/train.txt"), b"soup/1\npie/1\n")
    write(Path("food-101/meta/test.txt"), b"pie/2\n")
    write_images(Path("ham10000"), ["part_1/a.jpg", "part_2/b.jpg"])
    write(Path("ham10000/lesions.csv"), b"image_id,dx,age\na,nv,40\nb,mel,55\n")
    write_images(Path("dogs-vs-cats/train"), ["cat.0.jpg", "dog.0.jpg"])
    yield
    assert [data["train"].labels.tolist() for data in page.loaded] == [[1, 0], [1, 0], [0, 1], [0, 0, 1]]


@setting
def for_pairs(page):
    shutil.copytree(real("targets/masks-camvid"), "CamVid")
    shutil.copytree(real("targets/pairs-side-by-side"), "facades")
    write_images(Path("DIV2K"), ["LR/X2/1x2.png", "LR/X4/1x4.png", "HR/1.png"])
    for image, mask in (
        ("roads/train/images/7.jpg", "roads/train/masks/7.png"),
        (
            "ADEChallengeData2016/images/training/ADE_train_1.jpg",
            "ADEChallengeData2016/annotations/training/ADE_train_1.png",
        ),
        ("oxford-iiit-pet/images/pug_1.jpg", "oxford-iiit-pet/annotations/trimaps/pug_1.png"),
    ):
        write_images(Path(), [image], (1, 3, 3))
        write(Path(mask), encoded(np.array([[1, 2, 3]], np.uint8)))
    yield
    masks = [page.names[name]["train"].sample(0)["segmentation"].tolist() for name in ("roads", "ade", "pets")]
    assert masks == [[[1, 2, 3]], [[0, 1, 2]], [[1, 0, 255]]]
    assert page.names["div2k"]["train"].paths[0].endswith("1x4.png")


@setting
def for_tables(page):
    write_parquet(Path("cifar100/data/train-00000-of-00001.parquet"))
    write_pixel_csv("mnist_train.csv")
    write_images(Path("dog-breeds/train"), ["a.png", "b.png"])
    Path("dog-breeds/labels.csv").write_text("id,breed\na,pug\nb,collie\n")
    yield
    assert [data["train"].labels.tolist() for data in page.loaded] == [[1, 0], [0, 1, 2, 3, 4], [1, 0]]


@setting
def for_tfrecords(page):
    shutil.copy(real("tfrecord/celeba_64x64.tfrecords"), ".")
    shutil.copy(real("tfrecord/dog_train.tfrecords"), "dogs.tfrecords")
    for name in ("train", "validation"):
        write_records(Path(f"imagenet/{name}-00000-of-00001"), [{"image/encoded": encoded(noise(8, 8, 3), "JPEG")}])
    page.patch.setenv("HOME", str(Path.cwd()))
    mnist = [{"image": encoded(noise(28, 28)), "label": [7]}]
    write_records(Path("tensorflow_datasets/mnist/3.0.1/mnist-train.tfrecord-00000-of-00001"), mnist)
    write_images(Path("photos/train/cat"), [f"{number}.png" for number in range(8)])
    shutil.copytree(real("celeba/img_align_celeba"), "data/CelebA/img_align_celeba")
    damaged = Path("faces_64x64.tfrecords")
    flip_byte(damaged, write_records(damaged, [{"img": image.tobytes()} for image in noise(3, 64, 64, 3)])[2] + 999)
    with pytest.raises(imfeed.DataError) as raised:
        imfeed.load(damaged, "train").arrays()
    page.output = f"DataError: {raised.value}"
    yield
    assert [data["train"].shape for data in page.loaded[-2:]] == [(64, 64, 3), (218, 178, 3)]


@setting
def for_remote(page):
    """The web is a loopback server, and a folder stands in for the stores, whose clients `tests/formats/urls` tests."""
    needs("aiohttp", "s3fs", "huggingface_hub")
    fsspec, folders = extra("fsspec"), extra("fsspec.implementations.dirfs")
    write(Path("web/digits/t10k-images-idx3-ubyte.gz"), idx_bytes(noise(3, 28, 28)))
    write(Path("web/digits/t10k-labels-idx1-ubyte.gz"), idx_bytes(noise(3) % 10))
    for split, number in np.ndindex(2, 16):
        write_shard(f"web/shards/{('train', 'val')[split]}-{number:03}.tar", number)
    write_images(Path("stores/bucket/photos"), ["train/cat/1.png", "test/cat/2.png"])
    write_parquet(Path("stores/datasets/owner/name/data/train.parquet"))
    system = fsspec.filesystem
    store = folders.DirFileSystem(str(Path("stores").absolute()), system("file"), skip_instance_cache=True)
    page.patch.setattr(fsspec, "filesystem", lambda kind, **given: system(kind, **given) if kind == "http" else store)

    def respond(handler):
        path = Path("web" + handler.path)
        handler.reply(*([path.read_bytes()] if path.is_file() else [b"", 404]))

    with loopback_server(respond) as (address, _):
        page.replacements["https://example.org"] = address
        yield
    assert [len(page.loaded[0]["test"].labels), len(page.loaded[1]["valid"]), len(page.loaded[2])] == [3, 16, 1]


@setting
def for_streaming(page):
    needs("aiohttp")
    write_shards(Path("web/shards"), [16] * 16)
    write_shards(Path("shards"), [2] * 2)
    CliRunner().invoke(main, ["index", "web/shards"])
    with served(Path("web").absolute()) as web:
        page.replacements |= {"https://example.org": web.url, "224": "8"}
        yield
    assert (page.names["images"].shape, page.names["loader"].state_dict()["version"]) == ((240, 8, 8, 3), 3)
    assert Path("imfeed-index.json").read_text() == Path("web/shards/imfeed-index.json").read_text()


@setting
def for_audit(page):
    write_photos()
    write_pixel_csv("train.csv"), write_pixel_csv("test.csv", seed=1)
    Path("cifar.toml").write_text('version = 1\ndata = { source = "photos" }')
    yield
    assert Path("report.html").exists()


@setting
def for_config(page):
    extra("torch")
    write_cifar10(1020)
    for split in ("train", "val"):
        for folder in (f"streets/{split}", "sharp"):
            write(Path(folder, f"{split}_street.png"), encoded(noise(4, 4, 3)))
        write(Path(f"depth/{split}_street.png"), encoded(noise(4, 4)))
        write(Path(f"outlines/{split}/{split}_street.png"), encoded(np.tile(np.uint8([0, 0, 142]), (4, 4, 1))))
    toml = next(code for language, code in blocks_of("config") if language == "toml")
    Path("cifar.toml").write_text(toml.replace("padding", "pading"))
    with pytest.raises(ValueError, match="pading") as raised:
        imfeed.from_config("cifar.toml")
    page.output = str(raised.value)
    Path("cifar.toml").write_text(toml)
    yield
    assert (page.names["images"].shape, len(page.names["loaders"]["valid"].dataset)) == ((100, 3, 32, 32), 5000)


@setting
def for_gpu(page):
    write_cifar10(2)
    if not extra("torch").cuda.is_available():
        page.replacements['"cuda"'] = '"cpu"'
    yield
    assert page.names["loader"].batch(0, 0).image.shape == (10, 3, 32, 32)


@setting
def for_nerf(page):
    extra("torch")
    write_blender(Path("data/lego"))
    yield
    assert page.names["inputs"].shape[1:] == (64, 63)


@setting
def for_gallery(page):
    Path("docs").mkdir()
    yield
    with Image.open("docs/gallery.png") as drawn, Image.open(PROJECT / "docs" / "gallery.png") as kept:
        assert drawn.size == kept.size


@setting
def for_extending(page):
    page.patch.setattr(plugins, "_registered", {})
    write(Path("mosaics/train.tiles"), b"0 1 2 3 4\n1 5 6 7 8\n")
    write(Path("mosaics/test/more.tiles"), b"1 10 20 30 40\n")
    yield
    test = page.names["data"]["test"]
    assert (test[0][0].ravel().tolist(), test.labels.tolist(), test.classes) == ([10, 20, 30, 40], [1], ["no", "yes"])
    tiles = imfeed.from_arrays(np.tile(np.uint8([[10, 20], [30, 40]]), (40, 1, 1)))
    images = everything(imfeed.Loader(tiles, 40, transforms=[page.names["RandomHalfTurn"]()], dtype="uint8"))
    assert np.unique(images.reshape(40, 4), axis=0).tolist() == [[10, 20, 30, 40], [40, 30, 20, 10]]


def run_python(page, code):
    if mark := next((mark for mark in IN_PROGRAMS if mark in code), None):
        assert f'run_example("{page.name}", "{mark}"' in (PROGRAMS / IN_PROGRAMS[mark]).read_text()
        return
    exec(compile(code, f"{page.name}.md", "exec", dont_inherit=True), page.names)
    page.after.append(dict(page.names))


def run_shell(page, code):
    for line in code.splitlines():
        if line.startswith(NOT_RUN):
            continue
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            page.patch.setattr(sys, "argv", arguments)
            runpy.run_path(str(PROJECT / arguments[0]), run_name="__main__")
        else:
            assert program == "imfeed", f"nothing runs {line!r}"
            quickly = ["--seconds=0"] * (arguments[0] == "bench")
            result = CliRunner().invoke(main, arguments + quickly, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"


def run_config(page, code, language):
    """A whole config in TOML, or the splits' tables in YAML."""
    if language == "yaml":
        code += yaml.safe_dump({"version": 1, "data": {"source": "shapes"}})
    for loader in imfeed.from_config(write(Path(f"block.{language}"), code.encode())).values():
        batch = loader.batch(0, 0)
        assert len(batch["pixel_values"] if isinstance(batch, dict) else batch.image)


def compare_output(page, text):
    assert doctest.OutputChecker().check_output(text.strip(), page.output, doctest.ELLIPSIS), page.output


RUNNERS = {
    "python": run_python,
    "sh": run_shell,
    "toml": lambda page, code: run_config(page, code, "toml"),
    "yaml": lambda page, code: run_config(page, code, "yaml"),
    "text": compare_output,
}


@pytest.mark.filterwarnings("ignore:.*not the official", "ignore:This DataLoader will create")
@pytest.mark.parametrize("name", [name for name in PAGES if blocks_of(name) and name not in GUIDES])
def test_examples(name, monkeypatch):
    page = SimpleNamespace(name=name, patch=monkeypatch, names={}, replacements={}, output="", after=[], loaded=[])
    load = imfeed.load

    def load_and_read(*arguments, **options):
        """Splits open lazily, so a bare `load` would prove little."""
        page.loaded.append(data := load(*arguments, **options))
        for dataset in [data] if isinstance(data, imfeed.Dataset) else data.values():
            dataset[0]
        return data

    with SETTINGS.get(name, nullcontext)(page):
        monkeypatch.setattr(imfeed, "load", load_and_read)
        for language, code in blocks_of(name):
            for written, used in page.replacements.items():
                code = code.replace(written, used)
            if language != "diagram":
                RUNNERS[language](page, code)


def test_no_setting_has_lost_its_examples():
    assert all(map(blocks_of, SETTINGS))


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstrings(name):
    result = doctest.testmod(importlib.import_module(name))
    assert (result.failed, result.attempted > 0) == (0, True)


def test_links():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    names = {path: name for name, path in PAGES.items()}
    for name, path in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(name)):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), f"{name} links to {target}"
            assert not anchor or anchor in anchors(names[linked]), f"{name} links to {target}#{anchor}"
    assert set(re.findall(r"\(docs/([\w/-]+)\.md", prose_of("README"))) == set(PAGES) - {"README"}


@pytest.mark.filterwarnings("ignore:.*not the official")
@pytest.mark.parametrize("source", ["cifar10", "photos"])
def test_torchvisions_usual_scripts_get_the_same_batches(source, monkeypatch):
    torch, datasets, v2 = extra("torch"), extra("torchvision").datasets, extra("torchvision.transforms.v2")

    def recipes(library, *conversions):
        finish = [*conversions, library.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
        crop = library.RandomCrop(32, padding=4) if source == "cifar10" else library.RandomResizedCrop(224)
        centre = [] if source == "cifar10" else [library.Resize(256), library.CenterCrop(224)]
        return [crop, library.RandomHorizontalFlip(), *finish], centre + finish

    augment, evaluate = map(v2.Compose, recipes(v2, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)))
    if source == "cifar10":
        monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
        write_cifar10(30)
        theirs = datasets.CIFAR10("data", True, augment), datasets.CIFAR10("data", False, evaluate)
        ours = [imfeed.load("cifar10", split, root="data") for split in ("train", "test")]
    else:
        write_photos()
        theirs = datasets.ImageFolder("photos/train", augment), datasets.ImageFolder("photos/val", evaluate)
        ours = [imfeed.load("photos", split, channels=3) for split in ("train", "val")]
    assert list(ours[0].classes) == theirs[0].classes
    their_train, their_test = (list(torch.utils.data.DataLoader(data, 64)) for data in theirs)
    train, test = (
        list(imfeed.Loader(data, 64, transforms=recipe, to="torch"))
        for data, recipe in zip(ours, recipes(imfeed.transforms), strict=True)
    )
    torch.testing.assert_close([tuple(batch) for batch in test], their_test)
    for (images, labels), (their_images, their_labels) in zip(train, their_train, strict=True):
        assert (images.shape, images.dtype) == (their_images.shape, their_images.dtype)
        torch.testing.assert_close(labels, their_labels)


def test_wrapped_transforms_of_other_libraries_keep_the_promise_of_the_seed(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    extra("albumentations"), extra("torchvision")
    make_loader = runpy.run_path(str(PROJECT / "examples" / "own_transforms.py"))["make_loader"]
    data = imfeed.load("shapes", "test").take(200)
    loader = make_loader(data, threads=3, fields=("image", "id"))
    first, second = (
        [everything(batches, field) for field in ("image", "id")] for batches in (list(loader), list(loader))
    )
    np.testing.assert_array_equal(first[0], everything(make_loader(data, threads=0)))
    assert (first[0][first[1].argsort()] != second[0][second[1].argsort()]).any(axis=(1, 2, 3)).all()


def test_the_gallery_shows_every_transform():
    script = runpy.run_path(str(PROJECT / "examples" / "gallery.py"))
    names = set(imfeed.transforms.__all__) - {"Transform", "CustomTransform", "from_torchvision"}
    unseen = {"FormatObjects", "Map", "MapSample", "Normalize", "SanitizeBoundingBoxes", "Standardize", "Views"}
    assert names - {call.partition("(")[0] for call in script["CALLS"]} == unseen
