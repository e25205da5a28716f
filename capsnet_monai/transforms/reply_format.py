"""The format in which MONAI Label sends a mask."""

import os
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from monai.data import MetaTensor
from monai.transforms import Transform

from capsnet_monai.readers.formats import NIFTI_ENDINGS
from capsnet_monai.readers.tensors import other_placement
from capsnet_monai.transforms.saving import nifti_mask


class ChooseReplyFormatd(Transform):
    """Give a request that names no ``result_extension`` the input's, if it is among ``endings``, and else their first.

    Label would always take the input's: a JPEG blurs the values, and it cannot write MGZ or DICOM. If ITK places the
    input elsewhere than we do, a NIfTI gets the input's forms, and any other format gets ITK's place. A case that does
    not come from Label has no ``image_path``, and stays as it is.
    """

    def __init__(self, endings: Sequence[str]) -> None:
        self.endings = list(endings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        if "image_path" not in case:
            return case
        if not case.get("result_extension"):
            case["result_extension"] = next(filter(case["image_path"].lower().endswith, self.endings), self.endings[0])
        if "image" in case and (in_itk := other_placement(case["image"])) is not None:
            if case["result_extension"] in NIFTI_ENDINGS and case.get("result_write_to_file", True):
                case.update(pred=_written(case["pred"], case["result_extension"]), result_write_to_file=False)
            else:
                case["image"].meta["original_affine"] = in_itk  # Label writes the reply with this
        return case


class _WrittenMask(str):
    """The path of a reply. Label passes it on in place of voxels, once the ``shape`` shows no need to resize."""

    shape: tuple[int, ...]
    dtype = "uint8"


def _written(mask: MetaTensor, ending: str) -> _WrittenMask:
    """Label's own writer holds one affine, not two forms. It deletes the file once that is sent."""
    descriptor, name = tempfile.mkstemp(ending)
    os.close(descriptor)
    nifti_mask(mask.numpy()[0].astype(_WrittenMask.dtype), mask).to_filename(name)
    path = _WrittenMask(name)
    path.shape = tuple(mask.shape[1:])
    return path
