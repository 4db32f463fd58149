"""YOLO: a text file for each image, and often a `data.yaml` with the classes and the splits."""
