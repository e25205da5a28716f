import numpy as np
import torch
from monai.data import MetaTensor

from capsnet_monai.reporting.colours import colour_of
from capsnet_monai.reporting.slices import draw_slices
from tests.phantoms import phantom, reordered


def test_the_left_thalamus_is_drawn_on_the_side_marked_l_whatever_the_masks_voxel_order():
    image, labels = phantom()
    volumes = (
        MetaTensor(v.get_fdata()[None].copy(), torch.tensor(v.affine)) for v in (image, reordered(labels, "LIA"))
    )
    axial = np.array(draw_slices(*volumes))[:, :260]
    left, right = ((axial == colour_of(value)).all(-1).nonzero()[1] for value in (2, 3))
    assert left.max() < 130 < right.min()
