import pytest
import torch

from capsnet_monai.transforms import RandThickSlicesd


@pytest.mark.parametrize("seed", range(6))
def test_a_point_spreads_along_one_axis_and_a_flat_image_stays_flat(seed):
    point = torch.zeros(1, 17, 17, 17)
    point[0, 8, 8, 8] = 1
    thicken = RandThickSlicesd(["point", "flat"], (3, 4), prob=1).set_random_state(seed)
    result = thicken({"point": point, "flat": torch.ones_like(point)})
    reached = result["point"][0].nonzero()
    lengths = sorted(len(axis.unique()) for axis in reached.T)
    assert lengths[:2] == [1, 1]
    assert lengths[2] >= 5
    assert result["point"].sum().item() == pytest.approx(1, abs=0.1)
    assert (reached.float().mean(0) - 8).abs().max() <= 2
    torch.testing.assert_close(result["flat"], torch.ones_like(point))
