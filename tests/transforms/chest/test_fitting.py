from pathlib import Path

import numpy as np
import pytest
import torch

from capsnet_monai.errors import InputError
from capsnet_monai.readers.tensors import as_meta_tensor
from capsnet_monai.transforms import FitRadiographd, NormalizeRadiographd
from tests.radiographs import chest_model, radiograph

IMAGE, TRUTH = radiograph(width=150, height=100)
MODEL = chest_model(image_size=32)


def loaded(rows):
    return as_meta_tensor(rows, Path("a.png"))


def test_borders_of_any_grey_with_text_in_them_do_not_change_what_the_network_sees():
    framed = np.pad(np.pad(IMAGE, ((0, 30), (5, 0)), constant_values=0), ((20, 3), (40, 60)), constant_values=255)
    framed[4:12, 10:25] = 0
    framed[30:130, 220:230] = np.arange(100)[:, None]  # a scale of greys
    plain, fitted = (FitRadiographd("image", MODEL)({"image": loaded(rows)})["image"] for rows in (IMAGE, framed))
    torch.testing.assert_close(fitted.as_tensor(), plain.as_tensor())


def test_a_saturated_spine_does_not_cut_the_chest_in_two():
    rows = IMAGE.copy()
    rows[:, 60:75] = 255
    assert FitRadiographd("image", MODEL)({"image": loaded(rows)})["image"].meta["content_size"] == [150, 100]


def test_the_inverse_puts_each_pixel_back_and_gives_borders_zero():
    y, x = np.indices((100, 150))
    ramp = np.pad(100.0 + x + 2 * y, ((7, 0), (0, 19)))
    fit = FitRadiographd("image", MODEL)
    restored = fit.inverse(fit({"image": loaded(ramp)}))["image"][0].numpy().T
    np.testing.assert_allclose(restored[15:-8, 10:140], ramp[15:-8, 10:140], atol=0.2)
    np.testing.assert_array_equal(restored == 0, ramp == 0)


@pytest.mark.parametrize("soft", [True, False])
def test_the_target_has_a_channel_for_each_class_and_keeps_their_areas(soft):
    case = {"image": loaded(np.pad(IMAGE, 9)), "label": loaded(np.pad(TRUTH, 9))}
    target = FitRadiographd("image", MODEL, "label", soft)(case)["label"]
    torch.testing.assert_close(target.sum(0), torch.ones(32, 32))
    np.testing.assert_allclose(target.mean((1, 2)), np.bincount(TRUTH.ravel()) / TRUTH.size, atol=0.01)
    assert (len(target.unique()) > 2) == soft


@pytest.mark.parametrize("rows", [np.full((50, 50), 7), IMAGE[:8], np.pad(IMAGE[:5, :5], 40), IMAGE[:1, :1]])
def test_a_blank_or_tiny_image_is_refused(rows):
    with pytest.raises(InputError, match=r"a.png: the image is blank, or under 16"):
        FitRadiographd("image", MODEL)({"image": loaded(rows)})


def normalized(rows, intensities):
    return NormalizeRadiographd("image", chest_model(intensities=intensities))({"image": loaded(rows)})["image"].numpy()


def test_equalizing_undoes_a_curve_of_greys_and_percentiles_go_to_plus_and_minus_one():
    rows = np.random.default_rng(0).uniform(1, 2, (64, 64))
    equalized = normalized(rows, "equalized")
    np.testing.assert_allclose(normalized(900 * rows**3 - 50, "equalized"), equalized, atol=0.06)
    np.testing.assert_allclose(np.percentile(equalized, [25, 50, 75]), [-0.5, 0, 0.5], atol=0.04)
    np.testing.assert_allclose(np.percentile(normalized(rows**3, "percentiles"), [5, 95]), [-1, 1], atol=1e-4)
