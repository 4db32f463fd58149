import csv
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imfeed

from image_files import encoded
from launching import torchrun
from support import PROJECT, extra, noise, pretrained, real, write


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs a script as from the command line, and gives the lines that it printed."""
    torch = extra("torch")

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        with torch.random.fork_rng([]):
            runpy.run_path(str(PROJECT / "examples" / script), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # several spin while they wait for a busy machine
    yield run
    torch.set_num_threads(threads)


def test_lenet_learns_from_a_part_of_mnist(example):
    data = imfeed.load(real("mnist"))
    (x_train, y_train), (x_test, y_test) = data["train"].take(3000).arrays(), data["test"].take(500).arrays()
    np.savez("part.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    lines = example("lenet_mnist.py", "part.npz", "--epochs=3")
    assert float(re.fullmatch(r"test accuracy (\d\d\.\d\d)%", lines[-1])[1]) > 80


def test_the_gan_runs_with_no_data_of_the_users(example):
    lines = example("gan.py", "--steps=2")
    assert lines[0].startswith("10,000 images, in batches of (64, 3, 32, 64)")
    assert lines[1].startswith("step 2:")


@pytest.mark.parametrize("source", ["panorama", "tfrecord/celeba_64x64.tfrecords"])
def test_the_gan_goes_on_past_the_end_of_real_data(example, source):
    assert example("gan.py", real(source), "--steps=3")[1].startswith("step 3:")


def test_the_gan_is_fed_rolled_panoramas(example):
    panorama = noise(32, 64, 3)
    Path("rooms").mkdir()
    for number in range(4):
        Image.fromarray(panorama).save(f"rooms/{number}.png")
    assert example("gan.py", "rooms", "--steps=1")[0].endswith("on -1.00..1.00")
    with Image.open("gan.png") as sheet:
        fed = np.hsplit(np.array(sheet)[:32], 4)
    shifts = [[shift for shift in range(64) if (np.roll(panorama, shift, 1) == image).all()] for image in fed]
    assert all(shifts)
    assert len(np.unique(shifts)) > 1


def test_the_resnet_resumes_exactly_and_goes_on_under_torchrun(example):
    torch = extra("torch")
    images, labels = noise(53, 8, 8, 3), np.arange(53) % 4
    np.savez("few.npz", x_train=images[:40], y_train=labels[:40], x_test=images[40:], y_test=labels[40:])
    arguments = ["few.npz", "--epochs=2", "--batch-size=12"]
    example("cifar10_resnet.py", *arguments, "--stop-after=4", "--checkpoint=straight.pt")
    for _ in range(2):
        lines = example("cifar10_resnet.py", *arguments, "--stop-after=2")
    assert lines[0] == "resumed after step 2"
    torch.testing.assert_close(*(torch.load(path)["model"] for path in ("straight.pt", "cifar10_resnet.pt")))

    status, output, errors = torchrun(2, PROJECT / "examples" / "cifar10_resnet.py", *arguments)
    assert status == 0, errors
    assert re.fullmatch(
        r"resumed after step 4\nepoch 2: .* of 13 images\nstep 6 of 6 .*\n", output[output.index("resumed") :]
    )
    assert torch.load("cifar10_resnet.pt")["loader"]["epoch"] == 2


def predictions():
    """The header, the file names and the chances."""
    header, *rows = csv.reader(Path("predictions.csv").read_text().splitlines())
    return header, [row[0] for row in rows], np.array([row[1:] for row in rows], float)


def test_multilabel_learns_which_channels_are_bright(example):
    colours, tags = ["red", "green", "blue"], noise(48, 3) > 127
    names, lines = [f"{'ab'[at % 2]}/{at // 2}.png" for at in range(48)], ["file,tags"]
    for name, row, speckles in zip(names, tags, noise(48, 12, 16, 3), strict=True):
        write(Path(name), encoded((row * 150 + speckles // 4).astype(np.uint8)))
        lines.append(f"{name},{' '.join(np.compress(row, colours))}")
    Path("tags.csv").write_text("\n".join(lines))
    assert len(example("multilabel.py", "tags.csv", "--folds=2", "--epochs=12")) == 3
    header, files, chances = predictions()
    assert (header, files) == (["file", "blue", "green", "red"], names)
    assert ((chances > 0.5) == tags[:, ::-1]).mean() > 0.95


def test_multilabel_reads_both_forms_of_the_same_real_tags(example):
    folder, results = real("targets/multilabel-csv"), []
    for table in ("miml_labels_1.csv", "miml_labels_2.csv"):
        example("multilabel.py", folder / table, "--epochs=1", "--folds=2")
        header, files, chances = predictions()
        assert header == ["Filenames", "desert", "mountains", "sea", "sunset", "trees"]
        assert sorted(files) == sorted(path.name for path in (folder / "images").iterdir())
        assert 0 <= chances.min() < chances.max() <= 1
        results.append(chances)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(("script", "steps", "least"), [("segmentation.py", 220, 0.55), ("detection.py", 150, 0.4)])
def test_masks_and_boxes_are_learned_from_the_generated_scenes(example, script, steps, least):
    extra("torchvision")
    before, after = (float(line.split()[-1]) for line in example(script, f"--steps={steps}"))
    assert (before < 0.2, after > least) == (True, True), (before, after)
    assert Path(script).with_suffix(".png").exists()


def test_a_pretrained_timm_model_is_fine_tuned_from_a_folder(example, monkeypatch):
    """One class has stripes across, and the other down."""
    torch, model = extra("torch"), pretrained("resnet18.a1_in1k", monkeypatch)
    extra("timm")
    for number, speckles in enumerate(noise(80, 40, 40, 3)):
        stripes = (np.indices((40, 40, 3))[number % 2] + number) // 5 % 2 * 150
        write(
            Path(f"stripes/{('across', 'down')[number % 2]}/{number}.png"), encoded(np.uint8(stripes + speckles // 4))
        )
    torch.manual_seed(0)
    lines = example("finetune_timm.py", "stripes", f"--model={model}", "--size=32", "--batch-size=16", "--epochs=6")
    assert float(re.fullmatch(r"epoch 6: accuracy (.*)% on 16 images", lines[-1])[1]) > 90
    assert torch.load("finetuned.pt")["classes"] == ["across", "down"]
    assert len((PROJECT / "examples" / "finetune_timm.py").read_text().splitlines()) < 50
