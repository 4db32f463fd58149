"""Named data sets of faces, scenes and panoramas, which the user has to download and pack."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RecordSet:
    name: str
    size: tuple[int, int]
    """The height and width that its preset gives by default."""
    folders: tuple[str, ...]
    """The usual names of the folder of original images."""
    contents: str
    """What belongs in that folder."""
    cut_from: str | None = None
    """Another set whose originals its preset takes too."""


RECORD_SETS = {
    each.name: each
    for each in (
        RecordSet("celeba", (128, 128), ("CelebA", "img_align_celeba"), "CelebA's aligned faces"),
        RecordSet("celeba-hq", (1024, 1024), ("CelebA-HQ",), "CelebA-HQ's images, or its .npy files"),
        RecordSet("lsun", (256, 256), ("lsun",), "LSUN's *_lmdb folders, or the images exported from them"),
        RecordSet("mp3d", (256, 768), ("matterport3d_panorama",), "Matterport3D's equirectangular panoramas"),
        RecordSet("celeba-syn-inward", (128, 128), ("CelebA_syn_inward",), "the inward crops of CelebA", "celeba"),
        RecordSet("celeba-syn-outward", (128, 128), ("CelebA_syn_outward",), "the outward crops of CelebA", "celeba"),
    )
}
