import pytest
import torch
from monai.data import MetaTensor

from capsnet_monai.transforms import CheckVolumesd, MeasureVolumesd
from tests.phantoms import tiny_model


def result_of(values, sides=(-1, 2, 2.5), warnings=(), plausible_ml=None):
    mask = MetaTensor(torch.tensor(values, dtype=torch.uint8).reshape(1, -1, 1, 1), torch.tensor([*sides, 1.0]).diag())
    image = MetaTensor(torch.zeros(1), meta={"brain_mm3": 1e6, "warnings": list(warnings)})
    measured = MeasureVolumesd(tiny_model())({"image": image, "pred": mask})
    return CheckVolumesd(tiny_model(), plausible_ml or {})(measured)["result"]


def test_volumes_use_the_real_voxel_size():
    result = result_of([0, 1, 2, 2, 2, 3, 4, 5])
    assert (result["status"], result["message"]) == ("ok", "")
    assert (result["left_thalamus_mm3"], result["right_thalamus_mm3"], result["brain_mm3"]) == (15, 5, 1e6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": [1, 2, 3, 5]}, "the left hippocampus was not found"),
        ({"sides": (1, 1, 5)}, "voxels of 5.0 mm are too coarse for these structures"),
        ({"warnings": ["odd header"]}, "odd header"),
        (
            {"plausible_ml": {"brain": [1100, 2000]}},
            "the brain measures 1000.00 ml, outside the plausible 1100 to 2000 ml",
        ),
    ],
)
def test_each_doubt_gives_a_warning_with_its_reason(change, message):
    result = result_of(**{"values": [1, 2, 3, 4, 5], **change})
    assert (result["status"], result["message"]) == ("warning", message)
