"""Outlines as masks."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

# Pillow fills every pixel that an edge touches, which would widen a thin bone, so it draws at a finer scale.
FINER = 6


def fill_polygon(corners: Sequence[Sequence[float]], size: Sequence[int]) -> np.ndarray:
    """The share of each pixel of a (width, height) array that the polygon covers. (0, 0) is the outer corner."""
    picture = Image.new("L", (FINER * size[0], FINER * size[1]))
    if corners:
        ImageDraw.Draw(picture).polygon([(FINER * x, FINER * y) for x, y in corners], fill=255)
    return np.asarray(picture.reduce(FINER), np.float32).T / 255
