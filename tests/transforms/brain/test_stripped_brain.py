import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from capsnet_monai.errors import InputError
from capsnet_monai.transforms import NormalizeStrippedBraind
from tests.phantoms import phantom

IMAGE = phantom()[0]
VOXELS = IMAGE.get_fdata(dtype=np.float32)


def normalize(voxels):
    image = MetaTensor(torch.tensor(voxels[None], dtype=torch.float32), affine=torch.tensor(IMAGE.affine))
    return NormalizeStrippedBraind("image")({"image": image})["image"]


def test_the_brain_is_located_measured_and_scaled():
    image = normalize(np.pad(VOXELS, ((6, 0), (0, 0), (0, 2))))
    assert image.meta["brain_frame"][:3, 3] == pytest.approx((IMAGE.affine @ [26, 23, 19, 1])[:3])
    assert image.meta["brain_mm3"] == pytest.approx(4 / 3 * np.pi * 66 * 78 * 60, rel=0.01)
    assert np.percentile(image[image > 0], 90) == pytest.approx(1)


@pytest.mark.parametrize(
    "changed", [VOXELS * 1e-4, VOXELS * 30 - 1024, np.where(VOXELS > 0, VOXELS, np.nan)], ids=["scale", "offset", "NaN"]
)
def test_the_intensity_scale_and_the_background_value_do_not_matter(changed):
    np.testing.assert_allclose(normalize(changed), normalize(VOXELS), atol=1e-5)


def test_extreme_voxels_and_faint_ringing_do_not_matter():
    changed = VOXELS + np.random.default_rng(0).normal(0, 1e-3, VOXELS.shape)
    changed[20, 30, 25:27] = 1e9, np.inf
    image, clean = normalize(changed), normalize(VOXELS)
    assert ((image - clean).abs() > 1e-3).sum() == 2
    assert image.meta["brain_mm3"] == pytest.approx(clean.meta["brain_mm3"], rel=1e-3)


@pytest.mark.parametrize(
    ("voxels", "message"),
    [
        (0 * VOXELS, "blank"),
        (np.pad(np.ones((39, 45, 37)), 1), "strip the skull"),
        (np.where(VOXELS > 0, VOXELS - 100, 0), "not standardised"),
    ],
)
def test_what_is_not_a_stripped_brain_is_refused(voxels, message):
    with pytest.raises(InputError, match=message):
        normalize(voxels)
