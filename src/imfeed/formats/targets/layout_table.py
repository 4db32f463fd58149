"""The table of annotated layouts. They look at a folder in this order, and several may contribute to it."""

from imfeed.formats.targets.coco import coco_folder
from imfeed.formats.targets.contract import AnnotatedLayout

# Declared annotations come before those that are inferred from names: COCO, VOC, YOLO, masks, pairs.
LAYOUTS: tuple[AnnotatedLayout, ...] = (
    AnnotatedLayout("COCO annotations", coco_folder.find, ("instance_masks", "class_masks")),
    # ---
    # voc, yolo
    # ---
    # masks, pairs
)
