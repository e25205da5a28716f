import math

import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Orientation

from capsnet_monai.errors import InputError
from capsnet_monai.transforms import ScoreAreasd, ScoreVolumesd
from tests.phantoms import tiny_model
from tests.radiographs import chest_model, radiograph


@pytest.mark.parametrize("label_order", ["RAS", "LIA"])
def test_metrics_of_boxes_worked_by_hand_on_slices_of_3_mm(label_order):
    mask, label = (MetaTensor(torch.zeros(1, 14, 14, 14), torch.tensor([1.0, 1, 3, 1]).diag()) for _ in range(2))
    label[0, 2:10, 2:10, 2:6] = 2
    mask[0, 2:10, 2:10, 2:8] = 2  # two slices too long
    label[0, 12, 12, 12] = 3
    mask[0, 0, 0, 0] = 4
    case = {"pred": mask.byte(), "label": Orientation(label_order, labels=None)(label)}
    scores = ScoreVolumesd(tiny_model())(case)["scores"]
    assert list(scores["left_thalamus"].values()) == pytest.approx([0.8, 6, 50, 50])
    assert list(scores["right_thalamus"].values()) == pytest.approx([0, math.nan, -100, 100], nan_ok=True)
    assert all(map(math.isnan, scores["left_hippocampus"].values()))


def test_a_reference_with_swapped_lungs_is_refused():
    mask = MetaTensor(radiograph()[1].T[None])
    with pytest.raises(InputError, match="the left lung lies on the image's left"):
        ScoreAreasd(chest_model())({"pred": mask, "label": mask.flip(1)})
