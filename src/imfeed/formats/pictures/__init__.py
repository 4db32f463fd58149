"""Formats of image files: folders of them, CelebA and LSUN."""
