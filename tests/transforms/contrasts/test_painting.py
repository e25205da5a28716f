import numpy as np
import pytest
import torch

from capsnet_monai.models.greys import like_t1
from capsnet_monai.transforms import (
    MapAnatomyd,
    RandAcquisitiond,
    RandBrainPatchd,
    RandContrastd,
    RandHeadd,
    RandOtherContrastd,
    ShowLikeT1d,
)
from tests.whole_brains import STILL, tiny_model, toy_brain

MODEL = tiny_model()


def cut(case):
    return RandBrainPatchd(MODEL, (48, 48, 48), ageing_prob=0, **STILL).set_random_state(0)(case)


@pytest.fixture(scope="module")
def patch():
    return cut(MapAnatomyd(MODEL)(toy_brain()))


def painted(patch, *contrasts, count=7):
    painter = RandOtherContrastd(tiny_model(contrasts=contrasts)).set_random_state(0)
    return [painter(patch) for _ in range(count)]


def greys(patches):
    """Of white matter, grey matter and fluid, as the median over the patches."""
    parts = [MODEL.values_of(part) for part in ("cerebral_white_matter", "hippocampus", "lateral_ventricle")]
    return np.median([[one["image"][np.isin(one["label"], part)].median() for part in parts] for one in patches], 0)


@pytest.mark.parametrize(("contrast", "least", "most"), [("T2", 2, 4.6), ("FLAIR", 0, 0.6), ("PD", 0.9, 1.6)])
def test_grey_matter_is_brighter_than_white_and_the_fluid_tells_the_contrast(patch, contrast, least, most):
    patches = painted(patch, contrast)
    white, grey, fluid = greys(patches)
    assert 0.7 < white < 1 < grey < 1.4
    assert least < fluid / white < most
    assert all(one["contrast"] == contrast and torch.equal(one["label"], patch["label"]) for one in patches)


@pytest.mark.parametrize("contrast", ["T2", "FLAIR"])
def test_the_network_sees_the_tissues_in_the_order_of_a_t1(patch, contrast):
    white, grey, fluid = greys(map(ShowLikeT1d(), painted(patch, contrast)))
    assert fluid + 0.15 < grey < white - 0.15
    assert like_t1(torch.zeros(1), contrast) == 0


def test_a_t1_stays_as_it_is_and_a_model_of_several_contrasts_gets_each(patch):
    assert all(torch.equal(ShowLikeT1d()(one)["image"], patch["image"]) for one in painted(patch, "T1"))
    assert {one.get("contrast") for one in painted(patch, "T1", "PD", count=10)} == {None, "PD"}


def test_the_painters_of_a_t1_pass_over_another_contrast_and_its_fluid_is_not_clipped(patch):
    [t2] = painted(patch, "T2", count=1)
    assert all(painter(MODEL, 1.0)(t2)["image"] is t2["image"] for painter in (RandContrastd, RandHeadd))
    scanner = RandAcquisitiond(0, 0, 0, 0, 0).set_random_state(0)
    assert scanner({**t2, "image": torch.full_like(t2["image"], 3)})["image"].min() > 2.5


def test_a_real_t2_keeps_its_own_greys():
    brain = toy_brain()
    brain["image"].meta["prepared_as"] = "T2"
    patch = cut(MapAnatomyd(MODEL)(brain))
    [same] = painted(patch, "FLAIR", count=1)
    assert torch.equal(ShowLikeT1d()(same)["image"], like_t1(patch["image"], "T2"))
