import pytest
import torch

from capsnet_monai.models import aligned_shape
from capsnet_monai.transforms import DropStrayPiecesd
from tests.phantoms import tiny_model

MODEL = tiny_model()


def cleaned(*blocks):
    """The right thalamus's scores and signs. Its box spans the voxels 9:21, 0:11 and 0:14."""
    scores = torch.zeros(5, *aligned_shape(MODEL.boxes, MODEL.spacing))
    for block in blocks:
        scores[2][block] = 0.9
    case = DropStrayPiecesd(MODEL)({"pred": scores})
    return case["pred"][2] > 0.5, {name.split(".")[0]: sign.value for name, sign in case["signs"].items()}


def test_a_far_piece_is_dropped_and_a_near_one_is_kept():
    main, near, far = (slice(11, 13), slice(2, 4), slice(2, 4)), (14, 2, 2), (19, 8, 12)
    mask, signs = cleaned(main, near, far)
    assert (int(mask.sum()), bool(mask[near]), bool(mask[far])) == (9, True, False)
    assert signs == pytest.approx({"stray_percent": 10, "box_contact_mm2": 0})


def test_contact_with_the_box_is_measured_although_the_volume_goes_on():
    assert cleaned((slice(9, 12), slice(2, 4), slice(2, 5)))[1]["box_contact_mm2"] == 6 * 16
