"""Each guide's script runs on small generated files at the paths that it names, and gives the right result."""

import csv
import json
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from coco_files import box, document
from PIL import Image

from imfeed.tools.cli import main

from image_files import encoded, scenery
from launching import needs
from manual import GUIDES, PROJECT, blocks_of
from scenes import HEIGHT, WIDTH, save_image, write_blender
from served_shards import served, write_shards
from support import extra, noise, write
from tiffs import tiff_of

COLOURS = np.uint8([[200, 20, 20], [20, 200, 20], [20, 20, 200]])


@pytest.fixture
def torch():
    torch = extra("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, more threads make small models far slower
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield torch
    torch.set_num_threads(threads)


def run_guide(name, replacements=None, **names):
    """Run the guide's one script, with some of its text replaced to make it quick, and return its names."""
    (code,) = (code for language, code in blocks_of(f"guides/{name}") if language == "python")
    for written, used in (replacements or {}).items():
        assert written in code
        code = code.replace(written, used)
    exec(compile(code, f"{name}.md", "exec", dont_inherit=True), names)
    return names


def tinted(label, seed, height=24, width=32):
    return COLOURS[label] + noise(height, width, 3, seed=seed) // 8


def test_every_guide_is_tested():
    assert {f"test_{Path(name).name.replace('-', '_')}" for name in GUIDES} <= set(globals())


def test_classification(torch, capsys):
    for number in range(15):
        save_image(Path("photos", ("cat", "dog", "fox")[number % 3], f"{number}.jpg"), tinted(number % 3, number))
    names = run_guide("classification")
    assert sorted(names["valid"].labels) == [0, 1, 2]
    assert not set(names["train"].paths) & set(names["valid"].paths)
    assert capsys.readouterr().out.endswith("epoch 9: accuracy 100.0%\n")


@pytest.mark.parametrize("breeds", [("pug", "collie", "husky"), ("5", "1", "2")])
def test_kaggle(torch, breeds):
    rows = [[f"{number * 7 % 20:03}", breeds[number % 3]] for number in range(20)]
    for number, (stem, _) in enumerate(rows):
        save_image(Path("competition", "train" if number < 12 else "test", f"{stem}.jpg"), tinted(number % 3, number))
    for name, table in (("train", rows[:12]), ("sample_submission", [[stem, "pug"] for stem, _ in rows[12:]])):
        Path(f"competition/{name}.csv").write_text("".join(f"{a},{b}\n" for a, b in [["id", "breed"], *table]))
    run_guide("kaggle")
    header, *predictions = csv.reader(Path("submission.csv").read_text().splitlines())
    assert (header, sorted(predictions)) == (["id", "breed"], sorted(rows[12:]))


def test_segmentation(torch):
    for number, split in enumerate(["train"] * 4 + ["val"] * 2):
        mask = np.kron(noise(3, 4, seed=number) % 3, np.ones((16, 16), np.uint8))
        save_image(Path(f"roads/{split}/images/{number}.jpg"), COLOURS[mask], quality=95)
        save_image(Path(f"roads/{split}/masks/{number}.png"), mask)
    names = run_guide("segmentation", {"(256)": "(64)"})
    assert names["total"] == 2 * 48 * 64
    assert names["correct"] / names["total"] > 0.95  # which takes masks that lie on their images
    assert Path("batch.png").exists()


def test_detection(torch):
    extra("torchvision")
    files = [f"{number}.png" for number in range(1, 5)]
    annotations = [box(number, 2 * number, (3, 7)[number % 2]) for number in range(1, 5)]
    for file, annotation in zip(files, annotations, strict=True):
        image, (left, top, width, height) = np.zeros((HEIGHT, WIDTH, 3), np.uint8), annotation["bbox"]
        image[top : top + height, left : left + width] = 200
        save_image(Path("coco/train2017", file), image)
    crowd = box(1, 10, iscrowd=1)
    write(
        Path("coco/annotations/instances_train2017.json"), json.dumps(document(files, [*annotations, crowd])).encode()
    )
    smaller = "weights_backbone=None, min_size=32, box_batch_size_per_image=4, rpn_post_nms_top_n_train=4"
    names = run_guide("detection", {"range(12)": "range(1)", "weights_backbone=None": smaller})
    assert names["loss"].isfinite()
    assert names["classes"] == ["cat", "dog"]
    assert sorted(label for objects in names["objects"] for label in objects["labels"].tolist()) == [1, 1, 2, 2]
    for image, objects in zip(names["images"], names["objects"], strict=True):
        rows, columns = torch.where(image[0] > image[0].mean())
        assert objects["boxes"].tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]


def test_captions(torch):
    shapes = {(30, 50): (384, 640), (40, 40): (512, 512), (54, 40): (576, 448)}
    expected = {}
    for number, shape in enumerate([*shapes] * 4):
        save_image(Path(f"art/{number}.jpg"), np.full((*shape, 3), 20 * number, np.uint8))
        Path(f"art/{number}.txt").write_text(f"grey, number {number}\n")
        expected[f"grey, number {number}"] = (shapes[shape], 20 * number)
    delivered = {
        caption: (pixels.shape[1:], round((pixels.mean().item() + 1) * 127.5))
        for batch in run_guide("captions")["loader"]
        for pixels, caption in zip(batch["pixel_values"], batch["text"], strict=True)
    }
    assert delivered == expected


def test_16_bit(torch):
    extra("tifffile")
    tiles = np.random.default_rng(0).integers(1000, 3000, (8, 16, 16, 13), np.uint16)
    tiles[:4, ..., 7] += 2000  # only the near-infrared band tells the classes apart
    for number, tile in enumerate(tiles):
        write(Path("eurosat", "Forest" if number < 4 else "River", f"{number}.tif"), tiff_of(tile))
    names = run_guide("16-bit")
    np.testing.assert_allclose(names["train"].stats()[0], tiles[..., [3, 2, 1, 7]].mean((0, 1, 2)) / 10_000, 1e-5)
    assert names["model"](names["images"]).argmax(1).tolist() == names["labels"].tolist()
    assert names["loss"] < 0.1


def test_nerf(torch):
    for number in range(len(write_blender(Path("lego")))):  # a red fog, through which the background shows
        save_image(Path(f"lego/train/r_{number}.png"), np.full((HEIGHT, WIDTH, 4), (255, 0, 0, 153), np.uint8))
    names = run_guide("nerf", {"range(2000)": "range(60)", "(train, 512": "(train, 48"})
    np.testing.assert_allclose(names["rendered"].detach().mean(0), [1, 0.4, 0.4], atol=0.05)


def test_cluster(torch, monkeypatch):
    needs("aiohttp")
    write_shards(Path("web/shards"), [4] * 16, label=int)

    def labels_of_rank(rank, world_size):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(world_size))
        seen = []
        quickly = {"224": "8", "train, 64": "train, 4", "% 500": "% 5", '["epoch"], 3': '["epoch"], 1'}
        run_guide("cluster", quickly | {"https://example.org": web.url, "...": "seen += labels.tolist()"}, seen=seen)
        return seen

    with served(Path("web").absolute()) as web:
        (command,) = (code for language, code in blocks_of("guides/cluster") if language == "sh")
        assert CliRunner().invoke(main, shlex.split(command.replace("https://example.org", web.url))[1:]).exit_code == 0
        Path("imfeed-index.json").rename("web/shards/imfeed-index.json")
        second, first = labels_of_rank(1, 2), labels_of_rank(0, 2)
        assert (len(first), sorted(first + second)) == (32, list(range(64)))
        assert sorted(labels_of_rank(0, 1)) == sorted(first[20:] + second[20:])  # the checkpoint is five steps in


def test_migrating(torch):
    extra("timm")
    for number, image in enumerate(scenery(8, 300)):
        path = Path("photos", ("train", "val")[number // 4], ("cat", "dog")[number % 2], f"{number}.jpg")
        write(path, encoded(image[: 300 - 10 * number], "JPEG"))
    names = run_guide("migrating")
    assert (names["images"].shape, sorted(names["labels"])) == ((4, 3, 224, 224), [0, 0, 1, 1])
    theirs = extra("torchvision").datasets.ImageFolder("photos/val", names["valid_transform"])
    torch.testing.assert_close(list(names["valid_loader"].batch(0, 0)), torch.utils.data.default_collate(list(theirs)))


def test_the_picture_in_the_readme_is_what_its_script_draws():
    script = runpy.run_path(str(PROJECT / "examples" / "targets_picture.py"))
    drawn = np.asarray(script["picture"]())
    with Image.open(PROJECT / "docs" / "targets.png") as kept:
        assert (drawn != np.asarray(kept)).any(axis=2).mean() < 0.02  # fonts are drawn differently from build to build
