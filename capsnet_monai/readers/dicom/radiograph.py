"""One DICOM image as a radiograph, and what its header gives reason to doubt."""

import re
from pathlib import Path

import numpy as np

from capsnet_monai.readers.checks import Refusal, check_picture_size
from capsnet_monai.readers.content import Radiograph, inverted, square_side
from capsnet_monai.readers.dicom.headers import Header, count_frames, frame_value, numbers, read_header, require_image
from capsnet_monai.readers.dicom.pixels import pixel_tools, read_frames, shown_inverted

SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
MODALITIES = ("", "CR", "DX", "DR", "RG", "OT", "SC")
CHEST = r"^$|CHEST|TH?ORAX|THX|LUNG|HEART"
PA = r"\b(PA|POSTERO.?ANTERIOR)\b"
AP = r"\b(AP|ANTERO.?POSTERIOR)\b"
NOT_FRONTAL = r"\b(LL|RL|LAT|LATERAL|[LR]LD|[LR][LAP]O|OBLIQUE)\b"
LYING = r"\b(SUPINE|RECUMBENT|[HF]FS)\b"


def read_dicom_radiograph(path: Path) -> Radiograph:
    header = read_header(path)
    require_image(header)
    check_picture_size(header.Columns, header.Rows)
    if (frames := count_frames(header)) > 1:
        raise Refusal(f"expected one picture, got {frames} frames")
    [rows] = read_frames(path)
    # A window is not applied: it could only clip what the network's own scaling keeps.
    if header.get("VOILUTSequence"):
        rows = pixel_tools().apply_voi(rows.round().astype(np.int32), header)
    sides = (square_side(numbers(frame_value(header, 0, "PixelMeasuresSequence", keyword))) for keyword in SPACINGS)
    pixel_mm = next(filter(None, sides), 0)
    return Radiograph(inverted(rows) if shown_inverted(header) else rows, pixel_mm, _doubts(header), [str(path)])


def _doubts(header: Header) -> list[str]:
    doubts = []
    if (modality := _text(header, "Modality")) not in MODALITIES:
        doubts.append(f"the header says that the modality is {modality}, not a radiograph")
    if not re.search(CHEST, part := _text(header, "BodyPartExamined")):
        doubts.append(f"the header says that the body part is {part}, not the chest")
    description = _text(header, "SeriesDescription")
    view = _text(header, "ViewPosition") or _meanings(header, "ViewCodeSequence") or description
    posture = f"{_text(header, 'PatientPosition')} {_meanings(header, 'PatientOrientationCodeSequence')} {description}"
    is_ap = re.search(AP, view) and not re.search(PA, view)
    if re.search(NOT_FRONTAL, view) and not re.search(f"{PA}|{AP}", view):
        return [*doubts, f"the header says that this is a lateral or oblique view ({view}), not a frontal one"]
    if is_ap or re.search(LYING, f"{posture} {view}"):
        doubts.append(
            f"the image is marked {'AP' if is_ap else 'supine'}, so the cardiothoracic ratio overstates the heart"
        )
    orientation = re.findall(r"\b[LRAPHF]", _text(header, "PatientOrientation"))
    if len(orientation) == 2 and orientation != ["L", "F"]:
        doubts.append(
            f"the header's patient orientation is {'/'.join(orientation)}, not L/F, so the image may be mirrored or "
            "turned; left and right may be wrong"
        )
    return doubts


def _text(header: Header, keyword: str) -> str:
    return str(header.get(keyword) or "").upper().replace("_", " ").strip()


def _meanings(header: Header, keyword: str) -> str:
    return " ".join(_text(code, "CodeMeaning") for code in header.get(keyword) or [])
