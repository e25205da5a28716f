"""The committed finder, on the demo's average brain."""

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from capsnet_monai.errors import InputError
from capsnet_monai.geometry.resampling import resample, shrink
from capsnet_monai.readers.tensors import read_volume
from capsnet_monai.runs.workflows import bundle_root
from capsnet_monai.transforms import FindBraind

ROOT = bundle_root("brain")


@pytest.fixture(scope="module")
def brain():
    demo = read_volume(ROOT.parents[1] / "demo/icbm152_t1.nii.gz")
    voxels, affine = shrink(demo.as_tensor(), demo.affine.numpy(), 2)
    return np.pad(voxels[0].numpy(), 10), affine @ from_matvec(np.eye(3), [-10] * 3)


def find(voxels, affine):
    image = MetaTensor(torch.tensor(voxels[None]).float(), torch.tensor(affine))
    return FindBraind(ROOT / "models/finder.pt")({"image": image})


def test_a_symmetric_brain_gets_its_midline_centroid_and_volume(brain):
    meta = find(*brain)["image"].meta
    inside = brain[0] > 0.2 * brain[0].max()
    np.testing.assert_allclose(meta["brain_frame"][0], [1, 0, 0, 0], atol=0.05)
    np.testing.assert_allclose(meta["brain_frame"][:, 3], brain[1] @ [*ndimage.center_of_mass(inside), 1], atol=4)
    assert meta["brain_mm3"] == pytest.approx(inside.sum() * np.linalg.det(brain[1]), rel=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_the_frame_follows_a_brain_that_is_turned_and_moved(brain, seed):
    random = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(Rotation.random(rng=random).apply([30, 0, 0]), degrees=True)
    motion = from_matvec(turn.as_matrix(), random.uniform(-200, 200, 3))
    moved, still = (find(brain[0], affine)["image"].meta["brain_frame"] for affine in (motion @ brain[1], brain[1]))
    np.testing.assert_allclose(
        np.linalg.solve(moved, motion @ still) * [60, 60, 60, 1], np.diag([60, 60, 60, 1]), atol=1.2
    )


def test_a_scalp_is_not_taken_for_brain(brain):
    voxels, affine = brain
    distance = ndimage.distance_transform_edt(voxels < 0.1 * voxels.max(), 2)
    scalp = (distance > 7) & (distance < 15)
    found = find(voxels + scalp * voxels.max(), affine)["brain"]
    probability = resample(found.as_tensor()[1:], found.affine.numpy(), affine, voxels.shape)[0].numpy()
    assert (probability[scalp] > 0.5).mean() < 0.02
    assert (probability[distance == 0] > 0.5).mean() > 0.88


def test_a_blank_scan_and_one_in_metres_are_refused(brain):
    with pytest.raises(InputError, match="blank"):
        find(np.full((9, 9, 9), 7.0), np.eye(4))
    with pytest.raises(InputError, match=r"no brain was found.*voxel size"):
        find(brain[0], np.diag([1e-3, 1e-3, 1e-3, 1]) @ brain[1])


def test_missing_weights_are_an_error_before_any_scan(tmp_path):
    with pytest.raises(InputError, match="no such weights file"):
        FindBraind(tmp_path / "finder.pt")
