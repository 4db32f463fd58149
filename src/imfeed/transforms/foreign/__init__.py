"""Translates the transforms of torchvision and timm. It reads their attributes, and imports neither."""
