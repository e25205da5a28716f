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


def test_the_focus_chooses_the_slices_and_without_outlines_nothing_hides_the_scan():
    labels = torch.zeros(1, 20, 20, 20)
    labels[0, 2:5, 2:5, 2:5], labels[0, 8:18, 8:18, 8:18], labels[0, 8:10, 8:10, 8:10] = 1, 2, 3
    picture = np.array(draw_slices(MetaTensor(1.0 * (labels == 0)), MetaTensor(labels), False, [1]))
    tints = [(picture == (0.35 * np.array(colour_of(value))).astype(np.uint8)).all(-1).any() for value in (1, 2)]
    assert tints == [True, False]
    assert not (picture == colour_of(1)).all(-1).any()
