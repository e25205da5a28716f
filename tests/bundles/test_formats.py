"""Each format through the real command, against the clean file's mask."""

import gzip
import os
import resource
import struct
import subprocess
import sys

import highdicom
import nibabel
import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, uid

from tests.dicoms import write_dicom, write_enhanced, write_series
from tests.phantoms import LABELS, command, dice, read_rows, reordered, save, voxels
from tests.pngs import png_that_claims
from tests.radiographs import pixels, radiograph, save_picture
from tests.volumes import oblique, whole_numbers, write_volume


def read_masks_of(segmentation, sources):
    return highdicom.seg.segread(segmentation).get_pixels_by_source_instance(
        [dcmread(path).SOPInstanceUID for path in sources], combine_segments=True, assert_missing_frames_are_empty=True
    )


def test_every_format_of_a_scan_gives_the_same_mask_on_its_own_grid(tiny_weights, tmp_path):
    clean, folder = oblique(whole_numbers()), tmp_path / "in"
    orders = {"clean.nii": "RAS", "pair.hdr": "LAS", "nrrd.nrrd": "SPL", "meta.mha": "AIR", "enhanced.dcm": "LPS"}
    images = {name.split(".")[0]: reordered(clean, order) for name, order in orders.items()}
    for name, image in zip(orders, images.values(), strict=True):
        write_volume(image, folder / name)
    images["series"] = reordered(clean, "PIR")
    slices = write_series(images["series"], folder / "series")
    images["metres"] = nibabel.Nifti1Image(clean.dataobj, np.diag([1e-3, 1e-3, 1e-3, 1]) @ clean.affine)
    images["metres"].header.set_xyzt_units("meter")
    save(images["metres"], folder / "metres.nii")
    write_series(clean.slicer[:, :, :3], folder / "scout")
    for _ in range(2):  # the second run meets the outputs of the first
        assert command("brain", folder, "--out", folder, "--weights", tiny_weights, "--dicom-seg") == 1
    rows = {row["input"]: row for row in read_rows(folder / "measurements.csv")}
    assert "localizer" in rows.pop(str(folder / "scout"))["message"]
    assert len(rows) == len(images)
    assert str(folder / "series") in rows
    volumes = [float(row["left_thalamus_mm3"]) for row in rows.values()]
    assert volumes == pytest.approx([volumes[0]] * len(images), rel=0.02)
    expected = voxels(folder / "clean_seg.nii.gz")
    found = np.unique(expected)
    assert {LABELS["left_thalamus"], LABELS["right_thalamus"]} < set(found)
    for name, image in images.items():
        mask = nibabel.load(folder / f"{name}_seg.nii.gz")
        np.testing.assert_allclose(mask.affine, image.affine, rtol=1e-4, err_msg=name)
        upright = nibabel.as_closest_canonical(mask).get_fdata()
        assert min(dice(upright == value, expected == value) for value in found) >= 0.98, name
    assert nibabel.load(folder / "metres_seg.nii.gz").header.get_xyzt_units()[0] == "meter"
    assert {path.name for path in folder.glob("*_seg.dcm")} == {"series_seg.dcm", "enhanced_seg.dcm"}
    np.testing.assert_array_equal(
        read_masks_of(folder / "series_seg.dcm", slices).T, voxels(folder / "series_seg.nii.gz")
    )


def test_every_format_of_a_radiograph_gives_the_same_mask(tiny_chest_weights, tmp_path):
    rows, folder, out = radiograph(9, 300, 256)[0], tmp_path / "in", tmp_path / "out"
    deep = rows.astype(np.uint16) * 16
    for name, picture in {
        "clean.png": rows,
        "deep.png": deep,
        "tiff.tif": rows / np.float32(255),
        "bmp.bmp": rows,
    }.items():
        save_picture(picture, folder / name)
    save(nibabel.Nifti1Image(rows.T[..., None], np.eye(4)), folder / "nifti.nii.gz")
    write_dicom(folder / "jpeg.dcm", rows, uid.JPEGBaseline8Bit, PixelSpacing=[0, 0])
    inverse = {"PhotometricInterpretation": "MONOCHROME1", "PixelSpacing": [0.5, 2]}
    source = write_dicom(folder / "IM1", 4095 - deep, uid.JPEG2000Lossless, **inverse)
    assert command("chest", folder, "--out", out, "--weights", tiny_chest_weights, "--dicom-seg") == 0
    expected = pixels(out / "clean_seg.png")
    for path in folder.iterdir():
        mask = pixels(out / f"{path.name.split('.')[0]}_seg.png")
        assert min(dice(mask == value, expected == value) for value in (1, 2, 3)) >= 0.98, path.name
    [measured] = [row for row in read_rows(out / "measurements.csv") if row["heart_mm2"]]
    assert (measured["input"], float(measured["heart_mm2"])) == (str(source), float(measured["heart_px"]))
    assert {path.name for path in out.glob("*.dcm")} == {"IM1_seg.dcm", "jpeg_seg.dcm"}
    np.testing.assert_array_equal(read_masks_of(out / "IM1_seg.dcm", [source])[0], pixels(out / "IM1_seg.png"))


def nifti_that_claims(*shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    return header.binaryblock + bytes(4)


def write_oversized_volumes(folder):
    zeros = gzip.compress(bytes(2**24), 9) * 512  # 8 GiB
    contents = {
        "a.nii.gz": gzip.compress(nifti_that_claims(1025, 1024, 1024)) + zeros,
        "b.mgz": gzip.compress(struct.pack(">6i", 1, 2048, 2048, 2048, 1, 0)) + zeros,
        "c.nrrd": b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2048 2048 2048\nencoding: gzip\n\n" + zeros,
        "d.mha": b"NDims = 3\nDimSize = 9999 9999 9999\nElementType = MET_SHORT\nElementDataFile = LOCAL\n",
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    small = whole_numbers().slicer[:4, :4]
    write_series(small, folder / "series", Rows=8000, Columns=8000)
    write_enhanced(small, folder / "enhanced", NumberOfFrames=2**30)


def write_oversized_radiographs(folder):
    (folder / "a.png").write_bytes(png_that_claims(60000, 60000))
    (folder / "b.nii").write_bytes(nifti_that_claims(30000, 30000))
    for name in "c.tif", "d.bmp", "e.jpg":
        save_picture(Image.new("L", (16385, 1)), folder / name)
    for syntax in uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.JPEG2000Lossless:
        write_dicom(folder / syntax.keyword, np.zeros((4, 4), np.uint16), syntax, Rows=65535, Columns=65535)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    ("task", "write"), [("brain", write_oversized_volumes), ("chest", write_oversized_radiographs)]
)
def test_oversized_headers_are_refused_under_a_memory_cap(tmp_path, task, write):
    (folder := tmp_path / "in").mkdir()
    write(folder)
    process = subprocess.run(
        [sys.executable, "-m", "capsnet_monai", task, folder, "--out", tmp_path / "out", "--device", "cpu"],
        capture_output=True,
        text=True,
        env={**os.environ, "OMP_NUM_THREADS": "1"},  # each thread's stack counts against the cap
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    refusals = {row["input"]: "the limit of" in row["message"] for row in read_rows(tmp_path / "out/measurements.csv")}
    assert refusals == dict.fromkeys(map(str, folder.iterdir()), True)
