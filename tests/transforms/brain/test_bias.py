import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from capsnet_monai.transforms import CorrectBiasd, StripSkulld

X, Y, Z = np.meshgrid(*[np.linspace(-1, 1, 48)] * 3, indexing="ij")
RADIUS = np.sqrt(X**2 + Y**2 + Z**2)
BRAIN = RADIUS < 0.9
# White matter is commoner towards the middle, which a plain fit would take for bias.
TISSUES = np.array([0.25, 0.65, 1])[
    np.digitize(np.random.default_rng(0).random(X.shape) + 0.6 - RADIUS, [-0.05, 0.5])
] * np.random.default_rng(1).normal(1, 0.02, X.shape)
FIELD = 0.7 * np.exp(0.5 * X - 0.3 * Y * Z + 0.3 * Z**2)


def as_case(intensity):
    brain = MetaTensor(torch.tensor(np.stack([intensity, BRAIN])).float(), torch.diag(torch.tensor([3.0, 3, 3, 1])))
    return {"image": brain[:1], "brain": brain}


def error(case):
    return np.abs(case["image"][0].numpy() / TISSUES - 1)[BRAIN].mean()


def test_the_field_is_removed_and_the_tissues_keep_their_contrast():
    case = CorrectBiasd()(as_case(TISSUES * FIELD))
    assert error(case) < 0.025
    np.testing.assert_allclose(case["brain"][0].numpy()[BRAIN], case["image"][0].numpy()[BRAIN], atol=1e-3)
    assert error(CorrectBiasd(degree=0)(as_case(TISSUES * FIELD))) > 0.15


@pytest.mark.parametrize(("contrast", "greys"), [("T2", (3.5, 1.3, 1)), ("FLAIR", (0.3, 1.25, 1))])
def test_another_contrast_loses_its_field_and_gets_its_median_at_1(contrast, greys):
    tissues = np.array(greys)[np.digitize(TISSUES, [0.45, 0.85])]
    case = as_case(tissues * FIELD)
    case["image"].meta["prepared_as"] = contrast
    corrected = CorrectBiasd()(case)["image"][0].numpy()[BRAIN]
    np.testing.assert_allclose(corrected, tissues[BRAIN] / np.median(tissues[BRAIN]), rtol=0.05)


@pytest.mark.slow
def test_n4_removes_the_field_too():
    assert error(CorrectBiasd(n4=True)(as_case(TISSUES * FIELD))) < 0.08


def test_stripping_keeps_the_brain_as_it_is_and_nothing_else():
    np.testing.assert_allclose(StripSkulld()(as_case(TISSUES))["image"][0], TISSUES * BRAIN, atol=1e-5)
