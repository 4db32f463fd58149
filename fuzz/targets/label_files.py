"""The files of Pascal VOC and YOLO."""

from functools import partial

from fuzz.targets.coco_files import read_folder_of_targets, read_targets
from fuzz.trials import Case

from image_files import encoded
from labelled_images import HEIGHT, WIDTH, block, palette_png, voc_xml
from support import noise

IMAGE = encoded(noise(HEIGHT, WIDTH, 3))


def read_above(levels, path, on_error, **options):
    read_targets(path.parents[levels], on_error, **options)


def voc_cases(_):
    files = {
        "Annotations/a.xml": voc_xml(("dog", (3, 5, 12, 10.5), "<difficult>1</difficult>"), ("cat", (0, 1, 2, 3))),
        "ImageSets/Segmentation/trainval.txt": b"a\nJPEGImages/b.png 1\n",
        "SegmentationObject/a.png": palette_png(block(1)),
        "labelmap.txt": b"# label:color_rgb\nbackground:0,0,0::\ndog:1,1,1::\ncat:255,255,255::\n",
    }
    rest = {"Annotations/b.xml": voc_xml(), "ImageSets/Segmentation/val.txt": b"b\n"}
    rest |= {"JPEGImages/a.png": IMAGE, "JPEGImages/b.png": IMAGE, "SegmentationObject/b.png": palette_png(block(0))}
    rest |= {f"SegmentationClass/{stem}.png": encoded(block(1)) for stem in "ab"}
    for name, content in files.items():
        yield Case({name: content} | files | rest, partial(read_above, name.count("/"), instance_masks=True))


def yolo_cases(_):
    images = {"images/a.png": IMAGE, "images/b.png": IMAGE, "labels/b.txt": b""}
    shapes = {"labels/a.txt": b"1 0.5 0.5 0.25 0.5\n0 0.1 0.1 0.9 0.2 0.5 1.05\n", "classes.txt": b"cat\ndog\n"}
    yield Case(
        shapes | images | {"data.yaml": b"train: images\nnc: 2"},
        partial(read_above, 1, instance_masks=True, class_masks=True),
    )
    yield Case({"classes.txt": shapes["classes.txt"]} | shapes | images, read_folder_of_targets)
    posed = {
        "data.yaml": b"path: ../x\ntrain: [train.txt]\nval: images/b.png\nnc: 1\nnames: {0: cat}\n"
        b"kpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_names: {0: [left, right]}\n",
        "train.txt": b"./images/a.png\n",
        "labels/a.txt": b"0 0.5 0.5 0.25 0.5 0.4 0.4 2 0 0 0\n",
    }
    for name, content in posed.items():
        yield Case({name: content} | posed | images, partial(read_above, name.count("/")))
