import numpy as np
import pytest

from capsnet_monai.geometry.holes import fill_scattered


@pytest.mark.parametrize("shape", [(40, 50), (20, 25, 30)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_scattered_voxels_take_their_neighbours_mean(shape, value):
    ramp = np.indices(shape).sum(0).astype(np.float32)
    lacking = np.random.default_rng(0).random(shape) < 0.03
    given = np.where(lacking, value, ramp)
    filled = fill_scattered(given)
    np.testing.assert_array_equal(filled[~lacking], ramp[~lacking])
    np.testing.assert_allclose(filled, ramp, atol=1)
    assert np.median(np.abs(filled - ramp)[lacking]) == 0
    assert not np.isfinite(given[lacking]).any()


@pytest.mark.parametrize("region", [np.s_[3:6, 3:6, 3:6], np.s_[:, 4]])
def test_a_block_or_a_slice_stays_empty(region):
    given = np.ones((9, 9, 9), np.float32)
    given[region] = np.nan
    np.testing.assert_array_equal(fill_scattered(given), given)


def test_a_small_clump_is_filled():
    given = np.ones((9, 9, 9), np.float32)
    given[3:5, 3:5, 3:5] = np.nan
    np.testing.assert_array_equal(fill_scattered(given), 1)
