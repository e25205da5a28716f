"""Write a clean scan in the formats that nibabel lacks, and in other poses."""

import gzip
import itertools

import itk
import nibabel
import numpy as np
from scipy.spatial.transform import Rotation

from tests.dicoms import write_enhanced, write_series
from tests.phantoms import phantom, save

VOXEL_ORDERS = [
    "".join(codes) for axes in itertools.permutations(["LR", "PA", "IS"]) for codes in itertools.product(*axes)
]


def whole_numbers(seed=9):
    """A phantom that every format holds exactly."""
    image = phantom(seed)[0]
    return nibabel.Nifti1Image(image.get_fdata().round().astype(np.int16), image.affine)


def oblique(image):
    """The same voxels, with unequal sides and turned about each axis."""
    turn = Rotation.from_euler("xyz", [9, -6, 12], degrees=True).as_matrix()
    change = nibabel.affines.from_matvec(turn @ np.diag([0.95, 1, 1.05]))
    return nibabel.Nifti1Image(np.asarray(image.dataobj), change @ image.affine)


def write_with_itk(image, path, compression=False):
    lps = np.diag([-1, -1, 1, 1]) @ image.affine
    sides = nibabel.affines.voxel_sizes(lps)
    converted = itk.image_from_array(np.ascontiguousarray(np.asarray(image.dataobj).T))
    converted.SetSpacing(sides)
    converted.SetOrigin(lps[:3, 3].tolist())
    converted.SetDirection(itk.matrix_from_array(lps[:3, :3] / sides))
    path.parent.mkdir(parents=True, exist_ok=True)
    itk.imwrite(converted, path, compression=compression)
    return path


def write_volume(image, path):
    """In the format of the path's ending: .dcm for one enhanced file, and none for the folder of a series."""
    if path.suffix in (".nrrd", ".nhdr", ".mha", ".mhd"):
        return write_with_itk(image, path, compression=path.suffix in (".nrrd", ".mhd"))
    if path.suffix == ".dcm":
        return write_enhanced(image, path)
    return save(image, path) if path.suffix else write_series(image, path)[0].parent


def assert_same_scan(volume, image):
    """The loaded ``volume`` has each of the image's voxels at the same place in space, in whatever order."""
    loaded = nibabel.Nifti1Image(volume[0].numpy(), volume.affine.numpy())
    loaded, image = map(nibabel.as_closest_canonical, (loaded, image))
    np.testing.assert_array_equal(loaded.dataobj, image.dataobj)
    np.testing.assert_allclose(loaded.affine, image.affine, atol=1e-3)


def write_segments(path, layers, affine, segments, **more):
    """``layers`` are (layers, X, Y, Z), and ``segments`` has the fields of each."""
    vectors = [f"({x},{y},{z})" for x, y, z in (np.diag([-1, -1, 1]) @ affine[:3]).T]
    listed = len(layers) > 1
    lines = [
        *("NRRD0004", "type: unsigned char", f"dimension: {3 + listed}", "space: left-posterior-superior"),
        f"sizes: {' '.join(map(str, layers.shape[not listed :]))}",
        f"space directions: {'none ' * listed}{' '.join(vectors[:3])}",
        *(f"kinds: {'list ' * listed}domain domain domain", "encoding: gzip", f"space origin: {vectors[3]}"),
        *(f"Segment{number}_{key}:={value}" for number, fields in enumerate(segments) for key, value in fields.items()),
        *(f"Segmentation_{key}:={value}" for key, value in more.items()),
    ]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + gzip.compress(layers.astype(np.uint8).tobytes("F")))
    return path
