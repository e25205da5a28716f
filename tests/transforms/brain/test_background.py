import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from capsnet_monai.transforms.brain.background import gaps_near, without_extremes
from tests.phantoms import phantom

STRIPPED = phantom()[0].get_fdata()
BRAIN = STRIPPED > 0
HEAD = STRIPPED + np.abs(np.random.default_rng(0).normal(0, 1, BRAIN.shape))
SCALE = np.percentile(STRIPPED[BRAIN], 99.5)


def as_image(voxels):
    return MetaTensor(torch.tensor(voxels[None]).float(), torch.diag(torch.tensor([4.0, 4, 4, 1])))


@pytest.mark.parametrize("fill", [0, -1, -32768, 32767, 90, np.nan])
@pytest.mark.parametrize("voxels", [STRIPPED, HEAD, HEAD + 300, STRIPPED * 20 - 3000], ids=range(4))
def test_padding_of_any_value_becomes_background(voxels, fill):
    scaled = without_extremes(as_image(np.pad(voxels, 5, constant_values=fill)))[0].numpy()
    np.testing.assert_allclose(scaled, np.pad(without_extremes(as_image(voxels))[0], 5), atol=0.02)


@pytest.mark.parametrize("fill", [-1000, np.nan])
def test_a_stripped_brain_keeps_its_zero_whatever_surrounds_it(fill):
    np.testing.assert_allclose(
        without_extremes(as_image(np.where(BRAIN, STRIPPED, fill)))[0], STRIPPED / SCALE, atol=1e-5
    )


def test_a_standardised_brain_on_a_background_of_0_gets_its_fluid_at_0():
    voxels = STRIPPED.copy()
    voxels[15:26, 28:34, 15:24] = 1
    standardised = np.where(BRAIN, (voxels - voxels[BRAIN].mean()) / voxels[BRAIN].std(), 0)
    np.testing.assert_allclose(without_extremes(as_image(standardised))[0], voxels / SCALE, atol=0.02)


@pytest.mark.parametrize(
    ("region", "value", "expected"),
    [
        (np.s_[:, 25:27], 0, ["the middle of the brain has blank slices (2)"]),
        (np.s_[20:22, 20:22, 20:22], np.nan, ["512 mm³ in the middle of the brain are NaN or infinite"]),
        (np.s_[16:26:2, 20, 20], np.nan, []),
        (np.s_[:, 5], 0, []),
        (~BRAIN, np.nan, []),
    ],
)
def test_gaps_in_the_middle_are_warned_of(region, value, expected):
    voxels = STRIPPED.copy()
    voxels[region] = value
    image = as_image(voxels)
    assert gaps_near(np.array([80, 92, 76]), image, without_extremes(image)) == expected


@pytest.mark.parametrize("fluid", [1.2, 4], ids=["PD", "T2"])
@pytest.mark.parametrize("offset", [0, -105, 500], ids=["as scanned", "centred", "raised"])
def test_a_stripped_brain_with_nothing_dark_in_it_keeps_its_zero(fluid, offset):
    voxels = BRAIN * np.random.default_rng(0).uniform(100, 110, BRAIN.shape)
    voxels[15:26, 28:34, 15:24] = 100 * fluid
    np.testing.assert_allclose(without_extremes(as_image(voxels + offset), True)[0], voxels / 100 / fluid, atol=1e-5)
