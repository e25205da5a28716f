import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from capsnet_monai.transforms import MeasureProbabilitiesd
from tests.whole_brains import LABELS, candidates, tiny_model


def measure(scalp):
    radius = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)
    brain = np.stack([(radius < 9) + scalp * ((radius > 12) & (radius < 14)), radius < 9])
    image = MetaTensor(torch.zeros(1, 2, 5, 10), torch.diag(torch.tensor([-2.0, 1, 1, 1])), {"brain_mm3": 1.5e6})
    first = np.full((2, 5, 10), LABELS["left_cuneus"])
    first[1] = LABELS["right_lingual_gyrus"]
    pred = candidates(first, LABELS["third_ventricle"], 0.75)
    return MeasureProbabilitiesd(tiny_model())({"image": image, "pred": pred, "brain": MetaTensor(brain)})["result"]


def test_volumes_are_sums_of_probabilities_and_larger_parts_are_sums_of_those():
    measured = {column: volume for column, volume in measure(scalp=0).items() if volume}
    assert measured == {
        **dict.fromkeys(["left_cuneus_mm3", "right_lingual_gyrus_mm3"], 75),
        **dict.fromkeys(["left_occipital_cortex_mm3", "right_occipital_cortex_mm3"], 75),
        **dict.fromkeys(["occipital_cortex_mm3", "cortex_mm3", "brain_tissue_mm3"], 150),
        **dict.fromkeys(["third_ventricle_mm3", "ventricles_mm3"], 50),
    }


@pytest.mark.parametrize(("scalp", "expected"), [(0.8, 1.5e6), (0.05, None), (0, None)])
def test_only_a_whole_head_has_an_intracranial_volume(scalp, expected):
    assert measure(scalp)["intracranial_mm3"] == expected
