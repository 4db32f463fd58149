"""COCO's JSON files: found in a folder of images (`coco_folder`), or opened by name (`coco_format`)."""
