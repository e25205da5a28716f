"""Write masks as DICOM Segmentation objects."""

from collections.abc import Hashable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor

from capsnet_monai import __version__
from capsnet_monai.errors import InputError
from capsnet_monai.models import ModelDescription
from capsnet_monai.readers.dicom.headers import Header, count_frames, frame_value, read_header
from capsnet_monai.readers.dicom.volume import stack_slices
from capsnet_monai.readers.formats import MASK_STAMP, SEGMENTATIONS
from capsnet_monai.transforms.dicom_codes import PROGRAM, describe_segment
from capsnet_monai.transforms.labels import relabel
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

    Segments are numbered from 1 in the order of the model's label values.
    """

    ending = SEGMENTATIONS.mask_ending

    def __init__(self, output_dir: str | Path, model: ModelDescription) -> None:
        if find_spec("highdicom") is None:
            raise InputError("--dicom-seg needs highdicom: pip install highdicom")
        super().__init__(output_dir)
        self.names = sorted(model.labels, key=model.labels.__getitem__)
        self.numbers = {model.labels[name]: number for number, name in enumerate(self.names, 1)}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return super().__call__(data) if data["pred"].meta.get("dicom_files") else dict(data)

    def write(self, mask: MetaTensor, path: Path) -> None:
        files = [Path(file) for file in mask.meta["dicom_files"]]
        frames = relabel(mask.as_tensor(), self.numbers).numpy().astype(np.uint8).squeeze().T
        with quietly():  # about the sources' own attributes
            sources, frames = (_match_radiograph if frames.ndim == 2 else _match_slices)(files, frames)
            _segmentation(sources, frames, self.names).save_as(path)


def _match_radiograph(files: Sequence[Path], rows: np.ndarray) -> tuple[list[Header], np.ndarray]:
    """It has no place in space, so its mask is matched pixel for pixel."""
    header = read_header(files[0])
    for keyword in ("ImagePositionPatient", "PixelSpacing"):
        header.pop(keyword, None)
    return [header], rows[None]


def _match_slices(files: Sequence[Path], volume: np.ndarray) -> tuple[list[Header], np.ndarray]:
    """The source images, with one geometry where highdicom looks for it, and the mask in the order of their frames."""
    import highdicom
    import pydicom

    slices, affine = stack_slices(files)
    first, sides = slices[0].header, np.linalg.norm(affine[:3, :3], axis=0).round(6).tolist()
    orientation = frame_value(first, slices[0].frame, "PlaneOrientationSequence", "ImageOrientationPatient")
    thickness = frame_value(first, slices[0].frame, "PixelMeasuresSequence", "SliceThickness") or sides[2]
    sources = [first] if count_frames(first) > 1 else [part.header for part in slices]
    _share_uid(sources, "FrameOfReferenceUID")
    if count_frames(first) == 1:
        for source in sources:
            source.ImageOrientationPatient, source.PixelSpacing = orientation, sides[1::-1]
            source.SliceThickness = thickness
        return sources, volume
    shared = pydicom.Dataset()
    shared.PlaneOrientationSequence = highdicom.PlaneOrientationSequence("PATIENT", orientation)
    shared.PixelMeasuresSequence = highdicom.PixelMeasuresSequence(sides[1::-1], thickness)
    first.SharedFunctionalGroupsSequence = [shared]
    frames = np.zeros((count_frames(first), *volume.shape[1:]), np.uint8)
    frames[[part.frame for part in slices]] = volume
    return sources, frames


def _share_uid(sources: Sequence[Header], keyword: str) -> None:
    """Anonymisers drop UIDs, or give each file another."""
    import highdicom

    uid = sources[0].get(keyword) or highdicom.UID()
    for source in sources:
        setattr(source, keyword, uid)


def _segmentation(sources: Sequence[Header], frames: np.ndarray, names: Sequence[str]) -> Any:
    import highdicom

    first = sources[0]
    if not all(source.get("SOPInstanceUID") and source.get("SOPClassUID") for source in sources):
        raise InputError(f"{first.filename}: a DICOM Segmentation cannot refer to images that lack their SOP UIDs")
    identity = [first[keyword] for keyword in PATIENT_AND_STUDY if keyword in first]
    for keyword in PATIENT_AND_STUDY:
        first.pop(keyword, None)
        setattr(first, keyword, None)
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID"):
        _share_uid(sources, keyword)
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
    return segmentation
