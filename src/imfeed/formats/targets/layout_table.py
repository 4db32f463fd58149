"""The table of annotated layouts. They look at a folder in this order, and several may contribute to it."""

from imfeed.formats.targets import metadata_targets
from imfeed.formats.targets.coco import coco_folder
from imfeed.formats.targets.contract import AnnotatedLayout
from imfeed.formats.targets.pairing import folder_pairs, side_by_side
from imfeed.formats.targets.target_options import MASK_OPTIONS
from imfeed.formats.targets.voc import voc_folder
from imfeed.formats.targets.yolo import yolo_folder

# Declared annotations come before those that are inferred from names: COCO, VOC, YOLO, masks, pairs.
LAYOUTS: tuple[AnnotatedLayout, ...] = (
    AnnotatedLayout("Hugging Face's metadata", metadata_targets.find, ("box_format", *MASK_OPTIONS)),
    AnnotatedLayout("COCO annotations", coco_folder.find, ("instance_masks", "class_masks")),
    AnnotatedLayout("YOLO's data.yaml", yolo_folder.find_declared, ("instance_masks", "class_masks")),
    AnnotatedLayout("Pascal VOC annotations", voc_folder.find, ("instance_masks", "task", *MASK_OPTIONS)),
    AnnotatedLayout("YOLO labels", yolo_folder.find, ("instance_masks", "class_masks")),
    AnnotatedLayout("masks or pairs", folder_pairs.find, ("pairs", *MASK_OPTIONS)),
    AnnotatedLayout("pairs side by side", side_by_side.find, ("input_half",)),
)
