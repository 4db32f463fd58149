"""What a file's name tells: its stem and suffix, and whether it is an image or hidden."""

IMAGE_SUFFIXES = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff", "gif", "ppm", "pgm", "pbm"}
)
_SYSTEM_NAMES = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found", "__pycache__"}
)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0] or name


def suffix_of(name: str) -> str:
    return name.rpartition(".")[2].lower() if "." in name else ""


def has_image_suffix(name: str) -> bool:
    return suffix_of(name) in IMAGE_SUFFIXES


def has_heif_suffix(name: str) -> bool:
    """Whether it names an AVIF or HEIC image. Beside other images, these count only on request."""
    return suffix_of(name) in ("avif", "heic", "heif")
