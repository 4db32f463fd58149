"""Formats of image files: folders of them, loose or in archives, CelebA and LSUN."""
