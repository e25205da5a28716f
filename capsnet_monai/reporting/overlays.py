"""A picture of a 2D mask on its image."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from capsnet_monai.reporting.colours import colour_of


def draw_overlay(
    grey: np.ndarray, labels: np.ndarray, sides: str, height: int, opacity: float, outline: bool = True
) -> Image.Image:
    """Tint each structure, and ``outline`` it.

    Args:
        grey, labels: uint8, as (rows, columns).
        sides: the letters for the left and the right edge.
    """
    size = (min(max(1, round(height * grey.shape[1] / grey.shape[0])), 4 * height), height)
    pixels = np.array(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC).convert("RGB"), dtype=float)
    resized = np.array(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))
    for value in np.unique(resized[resized > 0]):
        inside, colour = resized == value, np.array(colour_of(int(value)))
        pixels[inside] += opacity * (colour - pixels[inside])
        if outline:
            pixels[inside & ~ndimage.binary_erosion(inside)] = colour
    picture = Image.fromarray(pixels.astype(np.uint8))
    for letter, x in zip(sides, (12, picture.width - 12), strict=True):
        ImageDraw.Draw(picture).text((x, 14), letter, anchor="mm", font_size=16, stroke_width=2, stroke_fill="black")
    return picture


def as_data_url(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
