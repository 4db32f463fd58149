"""Made-up data sets in the layouts of Pascal VOC and YOLO."""

import numpy as np
from PIL import Image

from image_files import encoded
from support import noise, write

HEIGHT, WIDTH = 20, 40
PALETTE = noise(768).tolist()


def photo(path, **options):
    return write(path, encoded(noise(HEIGHT, WIDTH, 3, seed=sum(path.name.encode())), "JPEG", **options))


def palette_png(values):
    image = Image.fromarray(np.uint8(values))
    image.putpalette(PALETTE)
    return encoded(image)


def voc_xml(*objects, size=(HEIGHT, WIDTH)):
    """Each object is a name, a box, and further XML."""
    text = f"<annotation>\n<size><width>{size[1]}</width><height>{size[0]}</height></size>\n"
    for name, box, *more in objects:
        corners = "".join(f"<{tag}>{at}</{tag}>" for tag, at in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
        text += f"<object>{''.join(more)}<name>{name}</name><bndbox>{corners}</bndbox></object>\n"
    return f"{text}</annotation>\n".encode()


def block(value):
    """What the box (3, 5, 12, 10) covers, within an outline of 255."""
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[3:11, 1:13] = 255
    mask[4:10, 2:12] = value
    return mask


def write_voc(root, stems, masked=(), name="dog", **lists):
    """A list is given as `Main_train="a b"`."""
    for stem in stems:
        photo(root / "JPEGImages" / f"{stem}.jpg")
        write(root / "Annotations" / f"{stem}.xml", voc_xml((name, (3, 5, 12, 10))))
    for stem in masked:
        write(root / "SegmentationClass" / f"{stem}.png", palette_png(block(12)))
        write(root / "SegmentationObject" / f"{stem}.png", palette_png(block(1)))
    for key, listed in lists.items():
        write(root / "ImageSets" / f"{key.replace('_', '/', 1)}.txt", "\n".join(listed.split()).encode())
    return root


def write_yolo(root, labels, yaml=None):
    """`labels` has the text for each image's path, or None for no file."""
    for image, text in labels.items():
        photo(root / f"{image}.jpg")
        if text is not None:
            write(root / f"{image.replace('images', 'labels')}.txt", text.encode())
    if yaml:
        write(root / "data.yaml", yaml.encode())
    return root


def stems(dataset):
    return " ".join(path.rpartition("/")[2].rpartition(".")[0] for path in dataset.paths)


def stems_by_split(data):
    return {split: stems(dataset) for split, dataset in data.items()}


def objects_of(dataset, at=0):
    return {name: values.tolist() for name, values in dataset.sample(at)["objects"].items()}
