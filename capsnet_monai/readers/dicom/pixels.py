"""Decode the pixels of a DICOM image whose header has been checked."""

import struct
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from capsnet_monai.readers.checks import Refusal
from capsnet_monai.readers.content import to_grey
from capsnet_monai.readers.dicom.headers import Header, count_frames, frame_value, numbers
from capsnet_monai.readers.dicom.tables import first_table, look_up
from capsnet_monai.readers.itk_images import read_itk_header, read_itk_pixels
from capsnet_monai.readers.packing import open_unpacked

# Extended and lossless JPEG, and JPEG-LS. pydicom needs a further package for these, and for the first two a GPL one.
FOR_ITK = tuple(f"1.2.840.10008.1.2.4.{number}" for number in (51, 57, 70, 80, 81))
BASELINE_JPEG, *JPEG_2000 = (f"1.2.840.10008.1.2.4.{number}" for number in (50, 90, 91))
BIG_ENDIAN, RLE = "1.2.840.10008.1.2.2", "1.2.840.10008.1.2.5"
FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)
PIXEL_MODULE = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
MULTI_FRAME_CAPTURE = "1.2.840.10008.5.1.4.1.1.7.3"


def read_frames(path: Path) -> np.ndarray:
    """Greys of shape (frames, rows, columns), rescaled, and with the highest shown as white."""
    import pydicom

    with open_unpacked(path) as file:
        image: Header = pydicom.dcmread(file, force=True)
    if not any(image.get(keyword) for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Refusal("it has no pixels; it may be truncated")
    if not image.file_meta.get("TransferSyntaxUID"):
        implicit, little = image.is_implicit_VR, image.is_little_endian
        image.file_meta.TransferSyntaxUID = f"1.2.840.10008.1.2{'' if implicit else '.1' if little else '.2'}"
    stored = _decode_with_itk(image) if _needs_itk(image) else _decode(image)
    stored = stored.reshape(count_frames(image), image.Rows, image.Columns, -1)
    return np.stack([_to_greys(image, frame, values) for frame, values in enumerate(stored)])


def pixel_tools() -> Any:
    """pydicom's functions for look-up tables, which moved in its version 3."""
    import pydicom

    return getattr(pydicom, "pixels", None) or pydicom.pixel_data_handlers


def is_little_endian(header: Header) -> bool:
    syntax = header.file_meta.get("TransferSyntaxUID")
    return bool(syntax != BIG_ENDIAN if syntax else header.is_little_endian)


def shown_inverted(header: Header) -> bool:
    # MONOCHROME1 comes with INVERSE, and both mean the same one inversion.
    return header.get("PhotometricInterpretation") == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE"


def _to_greys(image: Header, frame: int, stored: np.ndarray) -> np.ndarray:
    if image.PhotometricInterpretation == "PALETTE COLOR":
        return to_grey(_palette_colours(image, stored[..., 0]))
    # pydicom 2 leaves YBR as it is, and its first channel is the brightness.
    values = stored[..., 0] if image.PhotometricInterpretation.startswith("YBR_FULL") else to_grey(stored)
    if table := first_table(image.get("ModalityLUTSequence")):
        return look_up(values, table.LUTDescriptor, table.LUTData, is_little_endian(image))
    slope, intercept = (
        sum(numbers(frame_value(image, frame, "PixelValueTransformationSequence", keyword))[:1])
        for keyword in ("RescaleSlope", "RescaleIntercept")
    )
    return np.asarray(values.astype(np.float32) * (slope or 1) + intercept)


def _palette_colours(image: Header, indices: np.ndarray) -> np.ndarray:
    if "RedPaletteColorLookupTableData" not in image:  # it is in segments
        return np.asarray(pixel_tools().apply_color_lut(indices.astype(np.uint16), image))
    tables = [f"{colour}PaletteColorLookupTable" for colour in ("Red", "Green", "Blue")]
    parts = [(image.get(f"{table}Descriptor"), image.get(f"{table}Data")) for table in tables]
    return np.dstack([look_up(indices, *part, is_little_endian(image)) for part in parts])


def _needs_itk(image: Header) -> bool:
    syntax = image.file_meta.TransferSyntaxUID
    if _is_pydicom_3():
        return syntax in FOR_ITK or (syntax == BASELINE_JPEG and image.BitsAllocated > 8)
    return syntax in (*FOR_ITK, BASELINE_JPEG, *JPEG_2000)  # pydicom 2 fails on signed pixels and on RGB


def _is_pydicom_3() -> bool:
    return hasattr(pixel_tools(), "get_decoder")


def _decode(image: Header) -> np.ndarray:
    syntax = image.file_meta.TransferSyntaxUID
    if syntax not in (RLE, BASELINE_JPEG, *JPEG_2000) and (not syntax.is_transfer_syntax or syntax.is_compressed):
        raise Refusal(f"its compression is not supported ({syntax.name})")
    # Other compressions hold the stored bits alone.
    has_unused_bits = "PixelData" in image and (syntax == RLE or not syntax.is_compressed)
    if has_unused_bits:
        bits, high_bit = image.get("BitsStored") or image.BitsAllocated, image.get("HighBit") or 0
        image.BitsStored = image.BitsAllocated  # pydicom 2 keeps the unused bits, and 3 assumes where they lie
    stored = np.asarray(image.pixel_array)
    if _is_pydicom_3() and stored.shape[-1] == image.get("SamplesPerPixel") == 3:
        image.PhotometricInterpretation = "RGB"  # pydicom 3 has converted it
    if syntax in JPEG_2000 and stored.min() >= 0 and stored.max() < 2**image.BitsStored:
        return _used_bits(stored, image.BitsStored, 0)  # a stream may have more bits, and no sign
    return _used_bits(stored, bits, high_bit) if has_unused_bits else stored


def _used_bits(cells: np.ndarray, bits: int, high_bit: int) -> np.ndarray:
    """The others may hold an overlay, or anything. Shifting right extends the sign of a signed type."""
    size = 8 * cells.itemsize
    if bits >= size:
        return cells
    top = high_bit + 1 if bits <= high_bit < size else bits
    return np.asarray(cells << (size - top) >> (size - bits))


def _decode_with_itk(image: Header) -> np.ndarray:
    """ITK's GDCM is given the pixels alone, so that it applies no rescale or inversion and meets no odd attribute."""
    import pydicom

    if _check_jpeg(image) <= 8 < image.BitsAllocated:  # GDCM would expect two bytes from the stream
        image.BitsAllocated, image.BitsStored, image.HighBit = 8, 8, 7
    bare = pydicom.Dataset()
    for keyword in (*PIXEL_MODULE, "PlanarConfiguration", "NumberOfFrames", "PixelData"):
        if keyword in image:
            bare.add(image[keyword])
    bare.PhotometricInterpretation = image.PhotometricInterpretation if image.SamplesPerPixel > 1 else "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = MULTI_FRAME_CAPTURE, "1.2"
    bare.file_meta = pydicom.dataset.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = image.file_meta.TransferSyntaxUID
    bare.is_little_endian, bare.is_implicit_VR = True, False
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(path := Path(folder, "pixels.dcm"), write_like_original=False)
        stored = read_itk_pixels(read_itk_header(path, "GDCMImageIO"), 3)
    if image.SamplesPerPixel > 1:
        image.PhotometricInterpretation = "RGB"
    return stored


def _check_jpeg(image: Header) -> int:
    """The stream's bits a sample. GDCM ends the whole process if a stream does not match the header."""
    data = image.PixelData
    bits, *shape = (_jpeg_2000_frame if image.file_meta.TransferSyntaxUID in JPEG_2000 else _jpeg_frame)(data)
    if shape != [image.Rows, image.Columns, image.SamplesPerPixel] or bits > image.BitsAllocated:
        raise Refusal("its compressed pixels do not match its header; it may be damaged")
    if b"\xff\xd9" not in data[-64:]:
        raise Refusal("its compressed pixels end early; it may be truncated")
    return bits


def _jpeg_frame(data: bytes) -> tuple[int, ...]:
    """Bits, rows, columns and samples, or zeros."""
    at = data.find(b"\xff\xd8\xff") + 2
    while at > 1 and data[at] == 0xFF and data[at + 1] not in FRAME_MARKERS:
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return struct.unpack_from(">BHHB", data, at + 4) if data[at] == 0xFF else (0,) * 4


def _jpeg_2000_frame(data: bytes) -> tuple[int, ...]:
    """The same, from the marker segment SIZ."""
    right, bottom, left, top, samples, depth = struct.unpack_from(">8x4I16xHB", data, data.index(b"\xff\x4f\xff\x51"))
    return depth % 128 + 1, bottom - top, right - left, samples
