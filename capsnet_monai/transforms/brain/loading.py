"""Read NIfTI and MGZ volumes."""

import math
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform
from nibabel.spatialimages import SpatialImage

from capsnet_monai.errors import InputError, one_line
from capsnet_monai.formats import VOLUMES, require_file

MAX_VOXELS = 1024**3


class LoadVolumed(MapTransform):
    """Replace each path by its volume, a float32 ``MetaTensor`` of shape (1, X, Y, Z).

    Unlike ``LoadImaged``, it never falls back to a reader with other rules for orientation, and it refuses with one
    line. Doubts about the header go to the list ``meta["warnings"]``.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            case[key] = read_volume(Path(case[key]))
        return case


def read_volume(path: Path) -> MetaTensor:
    require_file(path, VOLUMES)
    try:
        image: Any = nibabel.load(path, mmap=False)
        _check_header(image)
        voxels = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
        warnings = _orientation_doubts(image)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # nibabel, gzip and zlib each have their own kinds
        raise InputError(f"{path}: cannot be read; it may be truncated or damaged ({one_line(error)})") from None
    meta = {
        "filename_or_obj": str(path),
        "spatial_shape": np.array(voxels.shape),
        "original_affine": image.affine,
        "space_code": _space_code(image),
        "warnings": warnings,
    }
    return MetaTensor(torch.from_numpy(voxels)[None], affine=torch.as_tensor(image.affine), meta=meta)


def _check_header(image: SpatialImage) -> None:
    shape = tuple(map(int, image.shape))
    if len(shape) < 3 or min(shape[:3]) < 2 or math.prod(shape[3:]) != 1:
        raise InputError(f"expected one 3D volume, got the shape {shape}")
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"the header claims the shape {shape}, above the limit of 1024³ voxels")
    if image.get_data_dtype().kind not in "uif":
        raise InputError(f"expected one real number a voxel, got the type {image.get_data_dtype()}")
    if not np.isfinite(image.affine).all() or np.linalg.matrix_rank(image.affine[:3, :3]) < 3:
        raise InputError("the header's affine is singular or not finite, so the voxels have no place in space")


def _orientation_doubts(image: SpatialImage) -> list[str]:
    if not isinstance(image, nibabel.Nifti1Image):
        return []
    (sform, has_sform), (qform, has_qform) = image.get_sform(coded=True), image.get_qform(coded=True)
    if not has_sform and not has_qform:
        return ["neither qform nor sform is set, so the voxel order was taken as LAS; left and right may be wrong"]
    if has_sform and has_qform and not np.allclose(sform, qform, atol=0.1):
        return ["qform and sform disagree, and the sform was used; left and right may be wrong"]
    return []


def _space_code(image: SpatialImage) -> int:
    """NIfTI's code for the space that the affine maps to. That of an MGZ file is the scanner's, 1."""
    return (
        int(image.header["sform_code"] or image.header["qform_code"]) if isinstance(image, nibabel.Nifti1Image) else 1
    )
