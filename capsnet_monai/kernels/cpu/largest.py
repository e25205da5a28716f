"""The few largest numbers of each row. PyTorch's ``topk`` sorts a copy of each row, which takes ten times as long."""

import numpy as np

from capsnet_monai.kernels.cpu.lanes import compiled


@compiled
def find_largest(best: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int, first: int, stop: int) -> None:
    """Fill those rows of ``best`` and ``columns`` from the first ``width`` values, by insertion. A NaN comes first."""
    count = best.shape[1]
    for row in range(first, stop):
        least = np.float32(-np.inf)
        for column in range(width):
            value = values[row, column]
            if column >= count and (value <= least or np.isnan(least)):
                continue
            place = min(column, count - 1)
            while place and (value > best[row, place - 1] or np.isnan(value)):
                best[row, place], columns[row, place] = best[row, place - 1], columns[row, place - 1]
                place -= 1
            best[row, place], columns[row, place] = value, column
            least = best[row, count - 1]
