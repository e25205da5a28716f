"""Write masks as DICOM Segmentation objects."""

from collections.abc import Hashable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor

from capsnet_monai import __version__
from capsnet_monai.errors import InputError, one_line
from capsnet_monai.models import ModelDescription
from capsnet_monai.readers.dicom.headers import Header
from capsnet_monai.readers.formats import MASK_STAMP, SEGMENTATIONS
from capsnet_monai.transforms.dicom_codes import PROGRAM, describe_segment
from capsnet_monai.transforms.dicom_sources import UTF_8, refer_to_sources, source_frames, stand_ins
from capsnet_monai.transforms.labels import relabel
from capsnet_monai.transforms.quality import with_warning
from capsnet_monai.transforms.saving import SaveMaskd
from capsnet_monai.utils.quiet import quietly

SERIES_NUMBER = 900  # after those of a scanner
# highdicom wants these present and well formed, but anonymisers drop them or fill them with any text.
PATIENT_AND_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "ReferringPhysicianName"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


class SaveDicomSegd(SaveMaskd):
    """For an image read from DICOM, write ``pred`` as a binary Segmentation that refers to it. Others get none.

    Segments are numbered from 1 in the order of the model's label values. If the source allows no Segmentation, the
    case gets a warning and keeps its other outputs.
    """

    ending = SEGMENTATIONS.mask_ending

    def __init__(self, output_dir: str | Path, model: ModelDescription) -> None:
        if find_spec("highdicom") is None:
            raise InputError("--dicom-seg needs highdicom: pip install highdicom")
        super().__init__(output_dir)
        self.names = sorted(model.labels, key=model.labels.__getitem__)
        self.numbers = {model.labels[name]: number for number, name in enumerate(self.names, 1)}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        try:
            return super().__call__(data) if data["pred"].meta.get("dicom_files") else dict(data)
        except OSError:  # such as a full disk
            raise
        except Exception as error:
            return with_warning(data, f"no DICOM Segmentation was written: {one_line(error)}")

    def write(self, mask: MetaTensor, path: Path) -> None:
        files = [Path(file) for file in mask.meta["dicom_files"]]
        frames = relabel(mask.as_tensor(), self.numbers).numpy().astype(np.uint8).squeeze().T
        with quietly():  # about the sources' own attributes
            sources = source_frames(files, is_volume=frames.ndim == 3)
            plain = stand_ins(sources)
            segmentation = _segmentation(plain, frames.reshape(-1, *frames.shape[-2:]), self.names)
            refer_to_sources(segmentation, plain, sources)
            segmentation.save_as(path)


def _segmentation(sources: Sequence[Header], frames: np.ndarray, names: Sequence[str]) -> Any:
    import highdicom

    first = sources[0]
    identity = [first[keyword] for keyword in PATIENT_AND_STUDY if keyword in first]
    for keyword in PATIENT_AND_STUDY:
        first.pop(keyword, None)
        setattr(first, keyword, None)
    segmentation = highdicom.seg.Segmentation(
        sources,
        frames,
        highdicom.seg.SegmentationTypeValues.BINARY,
        [describe_segment(number, name) for number, name in enumerate(names, 1)],
        series_instance_uid=highdicom.UID(),
        series_number=SERIES_NUMBER,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=PROGRAM,
        manufacturer_model_name=PROGRAM,
        software_versions=__version__,
        device_serial_number="0",
        content_label="SEGMENTATION",
        content_description=MASK_STAMP,
        series_description=f"{PROGRAM}, for research only",
    )
    for element in identity:
        segmentation.add(element)
    if "ImageOrientationPatient" not in first:  # the standard then asks for this, even if it is empty
        segmentation.PatientOrientation = first.get("PatientOrientation")
    segmentation.SpecificCharacterSet = UTF_8
    return segmentation
