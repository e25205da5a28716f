"""Winograd's minimal filtering along one axis (Lavin and Gray 2016): four outputs for ``kernel + 3`` products."""

from functools import cache
from typing import NamedTuple

import numpy as np

OUTPUTS = 4
# With infinity, the points at which the polynomials are multiplied. Small ones keep float32 accurate.
POINTS = {2: (0, 1, -1, 0.5), 3: (0, 0.625, -0.625, 1.5, -1.5), 5: (0, 1, -1, 0.5, -0.5, 2, -2)}


class Winograd(NamedTuple):
    """``correlate(line, kernel) = of_products @ ((of_line @ line) * (of_kernel @ kernel))``."""

    of_line: np.ndarray
    of_kernel: np.ndarray
    of_products: np.ndarray


@cache
def winograd(kernel_size: int) -> Winograd:
    """The transpose of Toom and Cook's multiplication: evaluate both polynomials, multiply, and interpolate."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[kernel_size], terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(evaluation(kernel_size + OUTPUTS - 1)).round(12)
    return Winograd(interpolation.T, evaluation(kernel_size), evaluation(OUTPUTS).T)
