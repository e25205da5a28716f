import numpy as np
import pytest
import torch
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from capsnet_monai.geometry.resampling import resample
from capsnet_monai.transforms.whole_brain.alignment import vote
from tests.whole_brains import candidates


@pytest.mark.parametrize("sizes", [(1, 1, 1), (0.6, 0.6, 3), (-1, 2, 2)], ids=str)
def test_the_vote_equals_interpolating_a_dense_volume_for_each_label(sizes):
    random = np.random.default_rng(0)
    logits = torch.from_numpy(ndimage.gaussian_filter(random.normal(0, 200, (6, 24, 20, 22)), (0, 2.5, 2.5, 2.5)))
    inner = torch.zeros(24, 20, 22, dtype=torch.bool)
    inner[2:-2, 2:-2, 2:-2] = True
    logits[0][~inner] = 1000
    best, labels = logits.float().topk(3, 0)
    dense = torch.zeros(logits.shape).scatter(0, labels, best.softmax(0))
    matrix, shape = Rotation.random(rng=random).as_matrix() * sizes, (40, 36, 30)
    affine = from_matvec(matrix, 11 - matrix @ np.array(shape) / 2)
    expected = resample(dense, np.eye(4), affine, shape).argmax(0)
    mask = vote(torch.cat([labels, best.softmax(0)]), affine, shape)
    assert len(expected.unique()) == 6
    # A label that leads in none of the eight voxels around a place cannot win there.
    assert (mask != expected).sum() < 0.005 * (expected > 0).sum()


def test_a_sure_neighbour_outvotes_a_nearer_one_that_is_unsure():
    first = np.broadcast_to(np.array([1, 2])[:, None, None], (2, 2, 2))
    pair = candidates(first, 3 - first, np.where(first == 1, 0.55, 1)).as_tensor()
    assert vote(pair, from_matvec(np.diag([0.05, 1, 1])), (4, 1, 1)).flatten().tolist() == [1, 1, 2, 2]


def test_nothing_and_what_lies_beside_the_scan_give_an_empty_mask():
    assert not vote(candidates(np.zeros((4, 4, 4))).as_tensor(), np.eye(4), (3, 3, 3)).any()
    assert not vote(candidates(np.ones((4, 4, 4))).as_tensor(), from_matvec(np.eye(3), [9, 0, 0]), (3, 3, 3)).any()
