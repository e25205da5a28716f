"""A radiograph's label as 3D Slicer saves it: a volume of one slice."""

import nibabel
import numpy as np
import pytest

from capsnet_monai.errors import InputError
from capsnet_monai.readers.chest_labels import read_chest_labels
from tests.phantoms import reordered
from tests.radiographs import LABELS, radiograph
from tests.volumes import write_volume

ROWS = radiograph(0, 70, 50)[1].astype(np.uint8)
SLICE = nibabel.Nifti1Image(ROWS.T[..., None], np.diag([-0.5, -0.5, 1, 1]))


@pytest.mark.parametrize("order", ["LPS", "RPS", "PLS", "LSA"])
@pytest.mark.parametrize("name", ["label.nii.gz", "label.seg.nrrd"])
def test_it_is_read_as_slicer_shows_it(tmp_path, name, order):
    path = write_volume(reordered(SLICE, order), tmp_path / name)
    np.testing.assert_array_equal(read_chest_labels(path, LABELS)[0].numpy().T, ROWS)


def test_several_slices_and_a_truncated_file_are_refused(tmp_path):
    path = write_volume(nibabel.Nifti1Image(np.dstack([ROWS, ROWS]), SLICE.affine), tmp_path / "label.nrrd")
    with pytest.raises(InputError, match=r"label.nrrd: expected .* one slice .* \(50, 70, 2\)"):
        read_chest_labels(path, LABELS)
    path.write_bytes(write_volume(SLICE, path).read_bytes()[:-60])
    with pytest.raises(InputError, match=r"label.nrrd: .*truncated"):
        read_chest_labels(path, LABELS)
