"""Write masks."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from monai.data import MetaTensor
from monai.transforms import SaveImaged

from capsnet_monai.files import MASK_ENDING, MASK_STAMP, as_path, replacing, without_extension
from capsnet_monai.model import ModelDescription
from capsnet_monai.transforms.labels import relabel


class SaveMaskd(SaveImaged):
    """Write ``pred`` as ``NAME_seg.nii.gz``, uint8, with the input's affine, never leaving half a file under that name.

    NAME is the case's ``name``, or else its image's. This is a ``SaveImaged`` so that MONAI Label leaves it out.

    Args:
        file_values: the value to write for each structure.
    """

    def __init__(self, output_dir: str | Path, model: ModelDescription, file_values: Mapping[str, int]) -> None:
        super().__init__("pred", writer="NibabelWriter")
        self.output_dir = as_path(output_dir)
        self.values = {value: file_values[name] for name, value in model.labels.items()}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        mask = data["pred"]
        name = data.get("name") or without_extension(Path(mask.meta["filename_or_obj"])).name
        with replacing(self.output_dir / (name + MASK_ENDING)) as partial:
            self._as_nifti(mask).to_filename(partial)
        return dict(data)

    def _as_nifti(self, mask: MetaTensor) -> nibabel.Nifti1Image:
        affine, space = mask.affine.numpy(), mask.meta["space_code"] or "aligned"
        image = nibabel.Nifti1Image(relabel(mask.as_tensor(), self.values)[0].numpy().astype(np.uint8), affine)
        image.set_qform(affine, space)
        image.set_sform(affine, space)
        image.header.set_xyzt_units("mm")
        image.header["descrip"] = MASK_STAMP
        return image
