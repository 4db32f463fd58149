"""Copies of an image as the web makes them: shifted, rescaled, cropped, recoloured, overprinted and recompressed."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter


def recompressed(image: np.ndarray, quality: int = 85) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def reframed(image: np.ndarray, top: float, left: float, height: float, width: float) -> np.ndarray:
    """A window, in shares of the sides, at the image's own size. Beyond the image it shows a reflection."""
    rows, columns = image.shape[:2]
    padded = np.pad(image, [(rows, rows), (columns, columns), (0, 0)][: image.ndim], "symmetric")
    box = (1 + left) * columns, (1 + top) * rows, (1 + left + width) * columns, (1 + top + height) * rows
    return np.asarray(Image.fromarray(padded).resize((columns, rows), Image.Resampling.BICUBIC, box))


def shifted(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return reframed(image, *rng.uniform(-0.1, 0.1, 2), 1, 1)


def rescaled(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sides = rng.uniform(0.85, 1.15, 2)
    return reframed(image, *((1 - sides) / 2 + rng.uniform(-0.04, 0.04, 2)), *sides)


def cropped(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return reframed(image, *rng.uniform(0, 0.3, 2), 0.7, 0.7)


def cropped_unevenly(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sides = rng.uniform(0.7, 1, 2)
    return reframed(image, *rng.uniform(0, 1 - sides), *sides)


def recoloured(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    levels = (image / 255) ** np.exp(rng.uniform(-0.5, 0.5)) * rng.uniform(0.7, 1.3, image.shape[2:])
    graded = Image.fromarray(np.rint(np.clip(levels, 0, 1) * 255).astype(np.uint8))
    return np.asarray(ImageEnhance.Contrast(graded).enhance(rng.uniform(0.7, 1.4)))


def overprinted(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With a word in black or white, about half as wide as the image."""
    word = Image.new("L", (64, 64))
    ImageDraw.Draw(word).text(rng.integers(0, (30, 54)).tolist(), "".join(rng.choice(list("ABEHKMRSW258"), 5)), 255)
    cover = np.asarray(word.resize(image.shape[1::-1], Image.Resampling.BILINEAR)) / 255
    cover = cover[..., np.newaxis] if image.ndim == 3 else cover
    return np.rint(image * (1 - cover) + 255 * rng.integers(2) * cover).astype(np.uint8)


def all_at_once(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    image = recoloured(rescaled(image, rng), rng)
    image = np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.6))))
    return recompressed(overprinted(image, rng), 75)


ALTERATIONS = {
    "shifted by up to 10%": shifted,
    "each side rescaled by up to 15%": rescaled,
    "cropped to 70% of each side": cropped,
    "each side cropped to between 70% and 100%": cropped_unevenly,
    "recoloured": recoloured,
    "overprinted": overprinted,
    "rescaled, recoloured, blurred, overprinted and recompressed": all_at_once,
}
