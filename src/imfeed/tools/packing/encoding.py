"""From samples to the bytes that records hold: transformed, then encoded. Unlike a batch, they may differ in size."""

import io

from imfeed.core.ndarrays import Array
from imfeed.data.sources.source_reader import Reader
from imfeed.engine.chains import Chain
from imfeed.engine.planning import ImageForm, outlined
from imfeed.engine.render.cpu.fused import load_kernels
from imfeed.engine.transform import Transform
from imfeed.transforms.mixing import Mixing
from imfeed.transforms.views import Views

ENCODINGS = ("raw", "png", "jpeg")


def prepare(reader: Reader, transforms: tuple[Transform, ...]) -> None:
    """Check the transforms and load their kernels, before any file is written."""
    _refuse_loader_transforms(transforms)
    if any(transform._normalises for transform in transforms):
        raise ValueError("Packed 8-bit pixels stay 8-bit. Leave Normalize out here, and give it to the Loader instead.")
    if outline := outlined(Chain(transforms), ImageForm.of_unknown_size(reader.channels)):
        load_kernels(outline.plan, "uint8")


def _refuse_loader_transforms(transforms: tuple[Transform, ...]) -> None:
    for transform in transforms:
        if isinstance(transform, Views | Mixing):
            raise ValueError(
                f"A record holds one image with one label, so pack cannot apply {type(transform).__name__}. "
                "Give it to the Loader that reads the records instead."
            )
        if transform._makes_floats:
            raise ValueError(
                f"Packed 8-bit pixels stay 8-bit, but {type(transform).__name__} gives floats. "
                "Leave it out here, and give it to the Loader instead."
            )
        _refuse_loader_transforms(getattr(transform, "transforms", ()))


def encoded(image: Array, encoding: str, quality: int) -> bytes:
    if encoding == "raw":
        return image.tobytes()
    from PIL import Image

    if encoding == "jpeg" and image.shape[2] == 4:
        raise ValueError("JPEG cannot hold the images' fourth channel. Choose the encoding png or raw.")
    file = io.BytesIO()
    options = {"quality": quality, "subsampling": 0} if encoding == "jpeg" else {}
    Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(file, encoding, **options)
    return file.getvalue()
