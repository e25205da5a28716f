"""Load volumes of any format."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform

from capsnet_monai.readers.choice import load_volume
from capsnet_monai.readers.content import Volume
from capsnet_monai.readers.memory import NAME


class LoadVolumed(MapTransform):
    """Replace each path by its volume, a float32 ``MetaTensor`` of shape (1, X, Y, Z) with an affine to RAS in mm.

    A DICOM series is named by any of its files, or by its folder. If that holds several, the case's ``files`` say which
    is the ``image``. Unlike ``LoadImaged``, this never falls back to a reader with other rules for orientation, and it
    refuses with one line. Doubts about the header go to the list ``meta["warnings"]``. A ``Volume`` may stand in
    for a path.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            if isinstance(case[key], Volume):
                case[key] = _as_meta_tensor(case[key], NAME)
            else:
                case[key] = read_volume(Path(case[key]), case.get("files", ()) if key == "image" else ())
        return case


def read_volume(path: Path, files: Sequence[str | Path] = ()) -> MetaTensor:
    return _as_meta_tensor(load_volume(path, [Path(file) for file in files]), str(path))


def _as_meta_tensor(volume: Volume, name: str) -> MetaTensor:
    meta = {
        "filename_or_obj": name,
        "spatial_shape": np.array(volume.voxels.shape),
        "original_affine": volume.affine,
        "space_code": volume.space_code,
        "spatial_unit": volume.unit,
        "dicom_files": volume.dicom_files,
        "warnings": volume.warnings,
    }
    return MetaTensor(torch.from_numpy(volume.voxels)[None], affine=torch.as_tensor(volume.affine), meta=meta)
