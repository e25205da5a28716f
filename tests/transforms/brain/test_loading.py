import itk
import nibabel
import numpy as np
import pytest

from capsnet_monai.errors import InputError
from capsnet_monai.readers.tensors import read_volume
from capsnet_monai.transforms import SaveNiftiMaskd
from tests.phantoms import LABELS, phantom, save, tiny_model
from tests.volumes import oblique

IMAGE = phantom()[0]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mgz", "a.mgh", "A.NII.GZ", "A.MGZ"])
def test_each_format_gives_the_same_voxels_and_affine(tmp_path, name):
    path = save(IMAGE, tmp_path / "clean" / name.lower()).rename(tmp_path / name)
    volume = read_volume(path)
    np.testing.assert_array_equal(volume[0], IMAGE.dataobj)
    np.testing.assert_allclose(volume.affine, IMAGE.affine, atol=1e-4)
    assert volume.meta["warnings"] == []


def test_a_single_frame_is_a_volume(tmp_path):
    path = save(nibabel.Nifti1Image(IMAGE.dataobj[..., None], IMAGE.affine), tmp_path / "a.nii")
    np.testing.assert_array_equal(read_volume(path)[0], IMAGE.dataobj)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((4, 4, 4, 2), np.float32), r"shape \(4, 4, 4, 2\)"),
        (np.ones((4, 4), np.float32), r"shape \(4, 4\)"),
        (np.ones((4, 4, 4), np.complex64), "type complex64"),
    ],
)
def test_what_is_not_one_real_volume_is_refused(tmp_path, array, message):
    with pytest.raises(InputError, match=f"a.nii: .*{message}"):
        read_volume(save(nibabel.Nifti1Image(array, np.eye(4)), tmp_path / "a.nii"))


def test_an_oversized_header_is_refused_without_reading_voxels(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match="above the limit"):
        read_volume(tmp_path / "a.nii")


@pytest.mark.parametrize(("code", "message"), [(1, "the sform was used"), (0, "neither qform nor sform")])
def test_a_doubtful_orientation_gives_a_warning(tmp_path, code, message):
    image = phantom()[0]
    image.set_qform(np.diag([-4, 4, 4, 1]), code)
    image.set_sform(IMAGE.affine, code)
    [warning] = read_volume(save(image, tmp_path / "a.nii")).meta["warnings"]
    assert message in warning


@pytest.mark.parametrize(("code", "scale", "message"), [(1, 1.08, "1.26 times the qform's"), (0, 0.98, "0.94 times")])
def test_forms_of_different_scale_give_the_factor_on_volumes(tmp_path, code, scale, message):
    image = phantom()[0]
    image.set_qform(IMAGE.affine, code)
    image.set_sform(np.diag([scale] * 3 + [1]) @ IMAGE.affine, 4)
    [warning] = read_volume(save(image, tmp_path / "a.nii")).meta["warnings"]
    assert message in warning
    assert "left and right" not in warning


@pytest.mark.parametrize("codes", [(1, 4), (1, 1), (2, 0), (0, 2), (0, 0)])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nibabel_and_itk_both_place_the_mask_on_its_input(tmp_path, codes, kind):
    label = oblique(phantom()[1])
    header = kind(label.dataobj, label.affine).header
    header.set_qform(label.affine, codes[0])
    header.set_sform(nibabel.affines.from_matvec(np.eye(3), [5, 6, 7]) @ IMAGE.affine, codes[1])
    path = save(kind(label.dataobj, None, header), tmp_path / "a.nii")
    [written] = SaveNiftiMaskd(tmp_path, tiny_model(), LABELS)({"pred": read_volume(path)})["outputs"]
    given, mask = nibabel.load(path), nibabel.load(written)
    assert (mask.header["qform_code"], mask.header["sform_code"]) == codes
    np.testing.assert_allclose(mask.affine, given.affine, atol=1e-4)
    np.testing.assert_allclose(mask.get_qform(), given.get_qform(), atol=1e-4)
    np.testing.assert_array_equal(mask.dataobj, given.dataobj)
    if kind is nibabel.Nifti1Image:
        assert itk.imread(written).IsSameImageGeometryAs(itk.imread(path))
