import itertools

import numpy as np
import pytest
import torch
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from capsnet_monai.geometry.grids import occupied
from capsnet_monai.geometry.resampling import resample, shrink


@pytest.mark.parametrize("count", [1, 2, 7])
def test_resampling_agrees_with_scipy_on_any_number_of_threads(count, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: count)
    voxels, shape = torch.rand(2, 30, 40, 35).permute(0, 3, 2, 1), (81, 70, 75)
    grid = from_matvec(0.5 * Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix(), [3, -6, 1])
    expected = [
        ndimage.affine_transform(part, grid, output_shape=shape, order=1, mode="grid-constant") for part in voxels
    ]
    np.testing.assert_allclose(resample(voxels, np.eye(4), grid, shape), expected, atol=2e-5)


@pytest.mark.parametrize("order", list(itertools.permutations((1, 2, 3))))
def test_shrinking_averages_in_any_memory_order(order):
    voxels = torch.rand(2, 12, 15, 9)
    stored = voxels.permute(0, *order).contiguous().movedim((1, 2, 3), order)
    small, affine = shrink(stored, np.diag([1, 0.8, 2, 1]), 2)
    torch.testing.assert_close(small, F.adaptive_avg_pool3d(voxels, (6, 6, 9)))
    np.testing.assert_allclose(affine, from_matvec(2 * np.eye(3), [0.5, 0.6, 0]))


def test_the_occupied_box_is_the_smallest_and_may_be_empty():
    mask = np.zeros((5, 6, 7), np.uint8)
    assert mask[occupied(mask)].size == 0
    mask[1, 5, 2] = mask[3, 2, 2] = 4
    assert occupied(mask) == (slice(1, 4), slice(2, 6), slice(2, 3))
