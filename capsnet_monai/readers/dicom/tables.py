"""Modality, VOI and palette look-up tables (PS3.3 C.11). pydicom's functions wrap the indices of 8-bit ones."""

from collections.abc import Sequence

import numpy as np

from capsnet_monai.readers.checks import Refusal
from capsnet_monai.readers.dicom.headers import Header

WORD = 2**16


def first_table(items: Sequence[Header] | None) -> Header | None:
    """Anonymisers may leave an item empty."""
    return next((item for item in items or [] if item.get("LUTDescriptor") and item.get("LUTData")), None)


def look_up(values: np.ndarray, descriptor: Sequence[int], data: bytes | list[int], little_endian: bool) -> np.ndarray:
    """Values before the table's first entry and after its last take those entries."""
    count, first, bits = descriptor
    count = count % WORD or WORD
    entries = _words(data, little_endian)
    if bits <= 8 and len(entries) < count:  # two to a word
        entries = entries.astype("<u2").view(np.uint8)
    if len(entries) < count:
        raise Refusal(f"its look-up table has {len(entries)} of the {count} entries that it claims; it may be damaged")
    # A file with implicit types does not say whether the first input is signed.
    middle = float(values.mean())
    first = min(first % WORD, first % WORD - WORD, key=lambda start: abs(start + count / 2 - middle))
    return np.asarray(entries.astype(np.float32)[(values.round().astype(np.int32) - first).clip(0, count - 1)])


def _words(data: bytes | int | list[int], little_endian: bool) -> np.ndarray:
    return np.frombuffer(data, "<u2" if little_endian else ">u2") if isinstance(data, bytes) else np.ravel(data)
