"""Fill voxels that have no number."""

import numpy as np
from scipy import ndimage

# How far the crevices of a background of NaN reach, and how often filled voxels fill others in turn.
REACH = 3
BLOCK = 3  # the side of the smallest that stays empty


def fill_scattered(voxels: np.ndarray) -> np.ndarray:
    """Give scattered NaN and infinite voxels the mean of their neighbours. Blocks and whole slices of them stay."""
    lacking = ~np.isfinite(voxels)
    if not lacking.any():
        return voxels
    blocks = ndimage.binary_opening(lacking, np.ones([BLOCK] * voxels.ndim))
    kept = ndimage.binary_dilation(blocks, iterations=REACH, mask=lacking)
    for axis in range(voxels.ndim):
        kept |= lacking.all(tuple(other for other in range(voxels.ndim) if other != axis), keepdims=True)
    padded = np.pad(np.where(lacking, np.nan, voxels).astype(np.float32), 1, constant_values=np.nan)
    places = np.argwhere(lacking & ~kept) + 1
    steps = np.concatenate([np.eye(voxels.ndim, dtype=int), -np.eye(voxels.ndim, dtype=int)])
    for _ in range(REACH):
        around = np.array([padded[tuple((places + step).T)] for step in steps])
        known = np.isfinite(around).sum(0)
        padded[tuple(places[known > 0].T)] = np.nansum(around, 0)[known > 0] / known[known > 0]
        places = places[known == 0]
    return padded[(slice(1, -1),) * voxels.ndim].copy()
