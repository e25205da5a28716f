"""The connected components of a mask."""

import numpy as np
from scipy import ndimage


def largest_component(inside: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
    """The connected component of ``region`` that holds most of ``inside``, or nothing if that is empty.

    Args:
        region: ``inside`` and whatever may join its parts. By default, ``inside`` alone.
    """
    components = ndimage.label(inside if region is None else region)[0]
    return np.asarray((components > 0) & (components == np.bincount(components[inside], minlength=1).argmax()))
