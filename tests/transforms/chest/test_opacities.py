import numpy as np
import torch
from scipy import ndimage

from capsnet_monai.transforms import RandLungOpacitiesd
from tests.radiographs import chest_model, radiograph


def test_only_the_lungs_brighten_and_never_beyond_soft_tissue():
    image, labels = radiograph()
    case = {
        "image": torch.tensor(image[None]).float(),
        "label": torch.tensor(labels == np.arange(4)[:, None, None]).float(),
    }
    transform = RandLungOpacitiesd(chest_model(), prob=1).set_random_state(0)
    gains = np.stack([(transform(case)["image"] - case["image"])[0] for _ in range(10)])
    lungs = np.isin(labels, [1, 2])
    assert gains.min() == 0
    assert not gains[:, ~ndimage.binary_dilation(lungs, np.ones((11, 11)))].any()
    assert 40 < gains[:, lungs].max() < np.percentile(image, 75) - 36
