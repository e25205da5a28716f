import pytest
import torch
from monai.transforms import Rand3DElasticd

from capsnet_monai.transforms import QuickRand3DElasticd


@pytest.mark.parametrize("seed", range(6))
def test_it_gives_what_monais_transform_gives(seed):
    case = {"image": torch.rand(1, 20, 24, 16), "label": torch.rand(3, 20, 24, 16)}
    settings = {"prob": 0.7, "spatial_size": (12, 17, 9), "rotate_range": [0.3] * 3, "padding_mode": "border"}
    ours, expected = (
        kind(list(case), (2, 6), (50, 150), **settings).set_random_state(seed)(case)
        for kind in (QuickRand3DElasticd, Rand3DElasticd)
    )
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
