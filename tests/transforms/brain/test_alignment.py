import itertools

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from scipy.spatial.transform import Rotation

from capsnet_monai.transforms import AlignBraind, NormalizeStrippedBraind
from tests.phantoms import phantom, reordered, tiny_model


def as_case(image):
    return {"image": MetaTensor(image.get_fdata(dtype=np.float32)[None].copy(), affine=torch.tensor(image.affine))}


def test_all_48_voxel_orders_give_one_volume_without_interpolation_even_if_the_centre_is_a_tie():
    source = phantom()[0]
    voxels = source.get_fdata()
    image = nibabel.Nifti1Image(np.insert(voxels, 20, voxels[20] * 0.9, axis=0), source.affine)  # centre x = 20.5
    normalize = NormalizeStrippedBraind("image")
    chain = Compose([normalize, AlignBraind("image", tiny_model())])
    expected = normalize(as_case(image))["image"][:, 11:32, 18:29, 10:29]
    for axes in itertools.permutations(["LR", "PA", "IS"]):
        for codes in itertools.product(*axes):
            np.testing.assert_allclose(chain(as_case(reordered(image, codes)))["image"], expected, atol=1e-4)


def test_an_oblique_anisotropic_scan_keeps_its_place_in_space_there_and_back():
    matrix = Rotation.from_euler("xyz", [20, -10, 30], degrees=True).as_matrix() @ np.diag([-2.0, 3, 2.5])
    affine, shape, slope = nibabel.affines.from_matvec(matrix, [5, -60, 7]), (70, 50, 60), np.array([1.0, -2, 3])

    def ramp(affine, shape):
        return (nibabel.affines.apply_affine(np.asarray(affine), np.indices(shape).T) @ slope).T

    case = as_case(nibabel.Nifti1Image(ramp(affine, shape), affine))
    turn = Rotation.from_euler("x", 25, degrees=True).as_matrix()
    case["image"].meta["brain_frame"] = nibabel.affines.from_matvec(turn, (affine @ [35, 25, 30, 1])[:3])
    align = AlignBraind("image", tiny_model())
    aligned = align(case)["image"]
    np.testing.assert_allclose(aligned[0], ramp(aligned.affine, aligned.shape[1:]), atol=1e-2)
    np.testing.assert_allclose(aligned.affine @ torch.tensor([10.0, 5, 9, 1]).double(), affine @ [35, 25, 30, 1])

    np.testing.assert_allclose(aligned.affine[:3, :3], 4 * turn)

    restored = align.inverse({"image": aligned})["image"]
    np.testing.assert_allclose(restored.affine, affine)
    np.testing.assert_allclose(restored[0, 31:40, 22:29, 26:35], ramp(affine, shape)[31:40, 22:29, 26:35], atol=1e-2)
    assert restored.shape[1:] == shape
    assert not restored[0, :, 0].any()
