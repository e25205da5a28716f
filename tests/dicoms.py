"""Write clean scans and radiographs as DICOM."""

import gzip
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.encaps import encapsulate, generate_frames


def item(**attributes):
    dataset = Dataset()
    with warnings.catch_warnings(action="ignore"):  # some tests write invalid values on purpose
        dataset.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return dataset


def write_dicom(path, pixels=None, syntax=uid.ExplicitVRLittleEndian, **attributes):
    """``pixels`` are (rows, columns), with frames before or colours after. An attribute set to None is left out."""
    defaults = {
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        **{f"{level}InstanceUID": uid.generate_uid() for level in ("SOP", "Series", "Study")},
        **{"PatientName": "Test^Zoë", "PatientID": "7", "SpecificCharacterSet": "ISO_IR 100", "Modality": "DX"},
    }
    if pixels is not None:
        colour = attributes.get("SamplesPerPixel") == 3
        bits, (rows, columns) = 8 * pixels.itemsize, pixels.shape[:2] if colour else pixels.shape[-2:]
        defaults |= {"Rows": rows, "Columns": columns, "SamplesPerPixel": 1, "PixelData": pixels.tobytes()}
        defaults |= {"BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1}
        defaults |= {"PixelRepresentation": int(pixels.dtype.kind == "i"), "PhotometricInterpretation": "MONOCHROME2"}
    dataset = item(**defaults | attributes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax.is_compressed else syntax
    if syntax in (uid.RLELossless, uid.JPEGLSLossless):
        stored = dataset.BitsStored
        if syntax == uid.RLELossless:  # pydicom would drop a byte that holds only unused bits
            dataset.BitsStored = dataset.BitsAllocated
        dataset.compress(syntax, generate_instance_uid=False)
        dataset.BitsStored = stored
    elif syntax.is_compressed:
        frames = pixels if "NumberOfFrames" in dataset else [pixels]
        dataset.PixelData = encapsulate([_compress(frame, syntax) for frame in frames])
        dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def _compress(rows, syntax):
    if syntax == uid.JPEGLosslessSV1 or rows.dtype.kind == "i":  # Pillow has no signed images
        import itk

        with tempfile.TemporaryDirectory() as folder:
            path, writer = Path(folder, "a.dcm"), itk.GDCMImageIO.New()
            writer.SetCompressor("JPEG" if syntax == uid.JPEGLosslessSV1 else "JPEG2000")
            itk.imwrite(itk.image_from_array(np.ascontiguousarray(rows)), path, compression=True, imageio=writer)
            written = dcmread(path)
        assert written.file_meta.TransferSyntaxUID == syntax
        return next(generate_frames(written.PixelData, number_of_frames=1))
    stream = io.BytesIO()
    options = {"format": "JPEG", "quality": 100} if syntax == uid.JPEGBaseline8Bit else {"format": "JPEG2000"}
    Image.fromarray(rows).save(stream, no_jp2=True, **options)
    return stream.getvalue()


def _slices(image):
    """Each slice's rounded voxels and its position, and the orientation and the pixel spacing of all."""
    lps = np.diag([-1, -1, 1, 1]) @ image.affine
    sides = np.linalg.norm(lps[:3, :2], axis=0)
    frames = np.ascontiguousarray(image.get_fdata().round().astype(np.uint16).T)
    positions = [(lps @ [0, 0, index, 1])[:3].round(5).tolist() for index in range(len(frames))]
    return frames, positions, (lps[:3, :2] / sides).T.ravel().round(8).tolist(), sides[::-1].round(6).tolist()


def write_series(image, folder, prefix="IM", each=lambda index, rows: {}, **attributes):
    """A nibabel image as slices with shuffled names and no extension. Returns their paths in the image's order.

    ``each`` gives further arguments of ``write_dicom`` for one slice.
    """
    frames, positions, orientation, spacing = _slices(image)
    shared = {f"{name}UID": uid.generate_uid() for name in ("SeriesInstance", "StudyInstance", "FrameOfReference")}
    shared |= {"SOPClassUID": uid.MRImageStorage, "Modality": "MR", "SeriesNumber": 1}
    shared |= {"ImageOrientationPatient": orientation, "PixelSpacing": spacing}
    paths = []
    for index, number in enumerate(np.random.default_rng(0).permutation(len(frames)).tolist()):
        own = {"pixels": frames[index], "ImagePositionPatient": positions[index], "InstanceNumber": number}
        arguments = shared | own | attributes | each(index, frames[index])
        paths.append(write_dicom(folder / f"{prefix}{number:04}", **arguments))
    return paths


def write_enhanced(image, path, share_geometry=True, indices=None, **attributes):
    """A nibabel image as one enhanced MR file, with its frames shuffled and each rescaled in its own way."""
    frames, positions, orientation, spacing = _slices(image)
    order = np.random.default_rng(0).permutation(len(frames) if indices is None else indices).tolist()
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)],
        PixelMeasuresSequence=[item(PixelSpacing=spacing, SliceThickness=1)],
    )
    own = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=positions[index])],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-index)],
        )
        for index in order
    ]
    if not share_geometry:
        for groups in own:
            groups.update(shared)
        shared = item()
    defaults = {"SOPClassUID": uid.EnhancedMRImageStorage, "Modality": "MR", "NumberOfFrames": len(order)}
    defaults |= {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": own}
    return write_dicom(path, np.stack([frames[index] + index for index in order]), **defaults | attributes)


def write_enhanced_parts(image, folder, parts, prefix="IM", **attributes):
    """One enhanced series, with a file for each list of slices."""
    shared = {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2", **attributes}
    return [write_enhanced(image, folder / f"{prefix}{part[0]}", indices=part, **shared) for part in parts]


def gzip_in_place(path, ending=".gz"):
    packed = gzip.compress(path.read_bytes())
    path.unlink()
    path = path.with_name(path.name + ending)
    path.write_bytes(packed)
    return path
