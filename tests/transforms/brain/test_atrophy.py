import pytest
import torch

from capsnet_monai.transforms import RandElasticAtrophyd


def aged(width, **settings):
    """The columns of a slab of fluid in white matter, which lies off the middle, before and after."""
    fluid = torch.zeros(1, 48, 40, 36)
    fluid[:, 14 : 14 + width] = 1
    settings = {"atrophy_prob": 1, "widening": (3, 3), "reach": (3, 3), **settings}
    transform = RandElasticAtrophyd(
        keys=["image", "label"], sigma_range=(4, 4), magnitude_range=(0, 0), prob=1, **settings
    )
    case = transform({"image": 1 - 0.8 * fluid, "label": fluid})
    torch.testing.assert_close(case["image"], 1 - 0.8 * case["label"], atol=1e-4, rtol=0)
    return fluid[0, :, 20, 18], case["label"][0, :, 20, 18]


def test_each_wall_of_a_wide_ventricle_recedes_by_about_the_widening():
    before, after = aged(16)
    assert after[:22].sum() - before[:22].sum() == pytest.approx(3, abs=0.6)
    assert after[22:].sum() - before[22:].sum() == pytest.approx(3, abs=0.6)


def test_a_slit_widens_less():
    before, after = aged(2)
    assert 0.5 < after.sum() - before.sum() < 3


@pytest.mark.parametrize("settings", [{"atrophy_prob": 0}, {"widening": (0, 0)}])
def test_it_can_be_turned_off(settings):
    before, after = aged(8, **settings)
    assert (before - after).abs().max() < 1e-4
