"""The format `yolo`: a `data.yaml` that is opened itself. Its paths may then lead out of its folder."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.data.labels import LabelReader
from imfeed.data.sources.encoded import check_decoding, encoded_splits
from imfeed.data.sources.source import Source
from imfeed.formats.format import Openers, Selection
from imfeed.formats.tables.table import checked_options
from imfeed.formats.targets.label_index import LabelIndex
from imfeed.formats.targets.target_options import TargetOptions
from imfeed.formats.targets.yolo.yolo_fields import YoloFields
from imfeed.formats.targets.yolo.yolo_images import YamlImages, anywhere
from imfeed.formats.targets.yolo.yolo_yaml import is_data_yaml, read_data_yaml


def claims(path: Path, start: bytes) -> bool:
    return is_data_yaml(path)


def open_splits(
    selection: Selection,
    *,
    instance_masks: bool = False,
    class_masks: bool = False,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    channels: int | None = None,
    exif_rotate: bool = True,
) -> Openers:
    check_decoding(channels, exif_rotate)
    labels = LabelReader(checked_options(selection, classes=classes, label_type=label_type).classes, label_type)
    options = TargetOptions(instance_masks=instance_masks, class_masks=class_masks)
    path, *others = selection.files
    if others:
        raise DataError(
            f"{path} and {others[0]} each describe a data set. Load each, and join them with imfeed.concat."
        )
    selection.require_all_splits()
    data, folder_at = read_data_yaml(path, selection.text_encoding), anywhere()
    images = YamlImages(data, selection, folder_at)
    if not images.splits.images:
        raise DataError(f"{path} leads to no images, by its entries path, train, val and test. Correct them.")
    index = LabelIndex(images.folders.values(), "txt", folder_at)
    if not index:
        raise DataError(
            f"No label file is found for the images of {path}. That of images/a.jpg belongs in labels/a.txt. "
            "If there are none, load the folder of the images."
        )
    images.warn_of_unfound()
    selection.account.use(images.lists, "splits")
    index.report(selection.account, images.lists)
    fields = YoloFields(index, data, selection, options, labels.classes)
    openers = encoded_splits(images.splits.openers(path.name), channels, exif_rotate, selection.pixel_options)

    def open_split(split: str) -> Source:
        source = openers[split]()
        source.annotations = labels.read(None)
        source.extra_fields = fields.of(source, list(images.splits.images[split]))
        return source

    return {split: partial(open_split, split) for split in openers}
