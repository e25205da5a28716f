import nibabel
import numpy as np
import pytest
import torch

from capsnet_monai.errors import InputError
from capsnet_monai.inferers import WholeInferer
from capsnet_monai.studies.distortions import LoadWithMassd, RotatingInferer
from tests.phantoms import dice, reordered, save

# Voxels of 1×1×2 mm, with the world's origin at the middle one.
AFFINE = nibabel.affines.from_matvec(np.diag([1.0, 1, 2]), [-30, -24, -24])
MM = nibabel.affines.apply_affine(AFFINE, np.moveaxis(np.indices((61, 49, 25)), 0, -1))


def seen_and_returned(image, degrees, axes=(0, 1)):
    seen = []
    returned = RotatingInferer(WholeInferer(), degrees, axes)(image, lambda given: seen.append(given) or given)
    return seen[0], returned


def ball(centre, radius):
    return np.linalg.norm(MM - centre, axis=-1) <= radius


def write_case(folder, axis_codes="RAS"):
    label = 7 * ball((-4, 0, 0), 8).astype(np.uint8)
    volumes = {"image": 100 + 10 * label.astype(np.float32), "label": label}
    return {
        key: save(reordered(nibabel.Nifti1Image(voxels, AFFINE), axis_codes), folder / f"{key}.nii")
        for key, voxels in volumes.items()
    }


@pytest.mark.parametrize(("shape", "axes"), [((6, 6), (0, 1)), ((4, 7, 7), (1, 2)), ((5, 3, 5), (2, 0))])
def test_a_quarter_turn_is_exact_and_is_undone(shape, axes):
    image = torch.rand(2, 1, *shape)
    seen, returned = seen_and_returned(image, 90, axes)
    torch.testing.assert_close(seen, image.rot90(1, [axis + 2 for axis in axes]))
    torch.testing.assert_close(returned, image)


def test_what_is_turned_out_of_view_scores_nothing():
    _, returned = seen_and_returned(torch.ones(1, 1, 21, 21), 45)
    assert returned[0, 0, [0, 10], [0, 10]].tolist() == pytest.approx([0, 1])


@pytest.mark.parametrize("axis_codes", ["RAS", "PIL"])
def test_a_mass_is_a_dark_ball_that_displaces_its_neighbour_and_keeps_that_volume(tmp_path, axis_codes):
    case = LoadWithMassd(["image", "label"], 7, (12, 0, 0), 10)(write_case(tmp_path, axis_codes))
    image, label = (
        reordered(nibabel.Nifti1Image(case[key][0].numpy(), case[key].affine.numpy()), "RAS").get_fdata()
        for key in ("image", "label")
    )
    assert image[ball((8, 0, 0), 9.9)] == pytest.approx(50)
    assert image[~ball((8, 0, 0), 10.1)].min() == pytest.approx(100)
    assert not label[ball((8, 0, 0), 9.9)].any()
    assert (label == 7).sum() == pytest.approx(ball((-4, 0, 0), 8).sum(), rel=0.05)
    assert dice(image > 135, label == 7) > 0.95


def test_a_mass_needs_its_structure(tmp_path):
    with pytest.raises(InputError, match="no voxel has the value 3"):
        LoadWithMassd("image", 3, (0, 0, 0), 10)(write_case(tmp_path))
