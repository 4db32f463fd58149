"""The files that formats look for beside one that is named. A web server need not list them, so they are guessed."""

import re

_IDX = re.compile(r"(.*)(images|labels)([-.])idx\d-(?:ubyte|int)(.*)")
_NUMPY_WORDS = {"x": "y", "X": "y Y", "images": "labels", "image": "label", "imgs": "labels", "data": "labels"}
_BY_PATTERN = {
    r"(data_batch_\d+|test_batch)(\.bin)?": ("batches.meta", "batches.meta.txt"),
    r"(data_batch_\d+|test_batch)\.mat": ("batches.meta.mat",),
    r"(train|test)(\.bin)?": ("meta", "fine_label_names.txt", "coarse_label_names.txt"),
    r"(train|test)\.mat": ("meta.mat",),
    r"(train|test)_X\.bin": (r"\1_y.bin", "class_names.txt"),
    r"(emnist-\w+)-\w+-images.*": (r"\1-mapping.txt",),
    r".*\.tfrec.*": ("dataset_info.json", "features.json", "labels.txt", "label.labels.txt"),
    r"(.*)-r\d\d\.tfrecords": (r"\1-rxx.labels",),
    r".*\.arrow": ("dataset_info.json",),
}


def companions_of(name: str) -> list[str]:
    names = [
        found.expand(template)
        for pattern, templates in _BY_PATTERN.items()
        if (found := re.fullmatch(pattern, name))
        for template in templates
    ]
    if found := _IDX.fullmatch(name):
        kinds = ["images{}idx3-ubyte"] if found[2] == "labels" else ["labels{}idx1-ubyte"]
        kinds += ["labels{}idx2-int"] * (found[2] == "images" and name.startswith(("qmnist-", "xnist-")))
        names += [found[1] + kind.format(found[3]) + found[4] for kind in kinds]
    if re.search(r"\.np[yz](\.gz)?$", name):
        for word, others in _NUMPY_WORDS.items():
            names += [re.sub(rf"(?<![^\W_]){word}(?![^\W\d_])", other, name) for other in others.split()]
    return [each for each in names if each != name]
