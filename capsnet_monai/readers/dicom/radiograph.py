"""One DICOM image as a radiograph, and what its header gives reason to doubt."""

import math
import re
from pathlib import Path

from capsnet_monai.readers.checks import Refusal, check_picture_size
from capsnet_monai.readers.content import Radiograph, inverted, square_side
from capsnet_monai.readers.dicom.headers import Header, count_frames, frame_value, numbers, read_header, require_image
from capsnet_monai.readers.dicom.pixels import is_little_endian, read_frames, shown_inverted
from capsnet_monai.readers.dicom.tables import apply_table

SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
MODALITIES = ("", "CR", "DX", "DR", "RG", "OT", "SC")
CHEST = r"^$|CHEST|TH?ORAX|THX|LUNG|HEART"
PA = r"\b(PA|POSTERO.?ANTERIOR)\b"
AP = r"\b(AP|ANTERO.?POSTERIOR)\b"
SLANTED = r"\b([LR]LD|[LR][LAP]O|OBL|OBLIQUE|AXIAL|LORDOTIC|TANGENTIAL|DECUB|DECUBITUS)\b"
NOT_FRONTAL = rf"\b(LL|RL|LAT|LATERAL|LATERO)\b|{SLANTED}"
SEVERAL_VIEWS = r"\b(AND|VIEWS)\b|[&+/]"
MOST_MAGNIFICATION = 2
LYING = r"\b(SUPINE|RECUMBENT|[HF]FS)\b"


def read_dicom_radiograph(path: Path) -> Radiograph:
    header = read_header(path)
    require_image(header)
    check_picture_size(header.Columns, header.Rows)
    if (frames := count_frames(header)) > 1:
        raise Refusal(f"expected one picture, got {frames} frames")
    [rows] = read_frames(path)
    # A window is not applied: it could only clip what the network's own scaling keeps.
    if tables := frame_value(header, 0, "FrameVOILUTSequence", "VOILUTSequence"):
        rows = apply_table(rows, tables[0], is_little_endian(header))
    rows = inverted(rows) if shown_inverted(header) else rows
    return Radiograph(rows, _pixel_mm(header), _doubts(header), [str(path)])


def _pixel_mm(header: Header) -> float:
    """In the patient, as far as the header tells (PS3.3 10.7.1). The second and third spacing are the detector's."""
    stated, *others = (square_side(numbers(frame_value(header, 0, "PixelMeasuresSequence", key))) for key in SPACINGS)
    detector = next(filter(None, others), 0)
    if stated and (header.get("PixelSpacingCalibrationType") or not math.isclose(stated, detector, rel_tol=1e-3)):
        return stated
    return detector / _magnification(header)


def _magnification(header: Header) -> float:
    factors = numbers(header.get("EstimatedRadiographicMagnificationFactor"))
    far, near = (sum(numbers(header.get(f"DistanceSourceTo{end}"))[:1]) for end in ("Detector", "Patient"))
    return next((factor for factor in (*factors, far / (near or math.inf)) if 1 <= factor <= MOST_MAGNIFICATION), 1)


def _doubts(header: Header) -> list[str]:
    doubts = []
    if (modality := _text(header, "Modality")) not in MODALITIES:
        doubts.append(f"the header says that the modality is {modality}, not a radiograph")
    if not re.search(CHEST, part := _text(header, "BodyPartExamined")):
        doubts.append(f"the header says that the body part is {part}, not the chest")
    description = _text(header, "SeriesDescription")
    stated = f"{_text(header, 'ViewPosition')} {_meanings(header, 'ViewCodeSequence')}".strip()
    view = stated or description
    posture = f"{_text(header, 'PatientPosition')} {_meanings(header, 'PatientOrientationCodeSequence')} {description}"
    is_ap = re.search(AP, view) and not re.search(PA, view)
    if other := _other_view(stated, description):
        return [*doubts, f"the header says that this is a lateral or oblique view ({other}), not a frontal one"]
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


def _other_view(stated: str, description: str) -> str:
    """The words for a view that is not frontal. A description may list all views of a series, such as "PA LAT"."""
    if re.search(NOT_FRONTAL, stated):
        return stated
    if re.search(f"{PA}|{AP}", f"{stated} {description}"):
        return description if re.search(SLANTED, description) and not re.search(SEVERAL_VIEWS, description) else ""
    return description if not stated and re.search(NOT_FRONTAL, description) else ""


def _text(header: Header, keyword: str) -> str:
    return str(header.get(keyword) or "").upper().replace("_", " ").strip()


def _meanings(header: Header, keyword: str) -> str:
    codes = header.get(keyword) or []
    return " ".join(
        f"{_text(code, 'CodeMeaning')} {_meanings(code, 'ViewModifierCodeSequence')}".strip() for code in codes
    )
