"""The connected pieces of a mask."""

import numpy as np
from scipy import ndimage


def largest_piece(inside: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
    """The connected piece of ``region`` that holds most of ``inside``, or nothing if that is empty.

    Args:
        region: ``inside`` and whatever may join its parts. By default, ``inside`` alone.
    """
    pieces = ndimage.label(inside if region is None else region)[0]
    return np.asarray((pieces > 0) & (pieces == np.bincount(pieces[inside], minlength=1).argmax()))
