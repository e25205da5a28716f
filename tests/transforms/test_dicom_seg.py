import sys

import highdicom
import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from pydicom import dcmread, uid

from capsnet_monai.errors import InputError
from capsnet_monai.readers.tensors import read_radiograph, read_volume
from capsnet_monai.transforms import SaveDicomSegd
from tests.dicoms import write_dicom, write_enhanced, write_series
from tests.phantoms import command, phantom, reordered, tiny_model
from tests.radiographs import FIVE_LABELS, chest_model, radiograph
from tests.volumes import oblique

LABELS = oblique(reordered(phantom()[1], "PIL"))
TILTED = nibabel.Nifti1Image(LABELS.dataobj, LABELS.affine + 0.3 * np.outer(LABELS.affine[:, 1], [0, 0, 1, 0]))
ROWS = radiograph(width=41, height=31, values=FIVE_LABELS)[1]
ANONYMISED = {"PatientName": None, "PatientID": None, "StudyInstanceUID": None, "FrameOfReferenceUID": None}
ANONYMISED |= {"PatientSex": "anonymous", "PatientBirthDate": "00000000", "StudyDate": "removed"}


def write_as_its_own_mask(image, model, out):
    mask = MetaTensor(image.as_tensor().to(torch.uint8), meta=image.meta)
    [path] = SaveDicomSegd(out, model)({"pred": mask if mask.ndim == 4 else mask[0], "name": "a"})["outputs"]
    assert path == str(out / "a_seg.dcm")
    return highdicom.seg.segread(path)


def codes(segmentation):
    types = [segment.SegmentedPropertyTypeCodeSequence[0] for segment in segmentation.SegmentSequence]
    return [
        [code.CodeValue for code in (kind, *kind.get("SegmentedPropertyTypeModifierCodeSequence", []))]
        for kind in types
    ]


@pytest.mark.parametrize(("labels", "attributes"), [(LABELS, {}), (TILTED, {}), (LABELS, ANONYMISED)])
def test_each_slice_of_a_series_gets_its_own_mask_back(tmp_path, labels, attributes):
    sources = list(map(dcmread, write_series(labels, tmp_path / "in", **attributes)))
    segmentation = write_as_its_own_mask(read_volume(tmp_path / "in"), tiny_model(), tmp_path)
    frames = segmentation.get_pixels_by_source_instance(
        [source.SOPInstanceUID for source in sources], combine_segments=True, assert_missing_frames_are_empty=True
    )
    np.testing.assert_array_equal(frames.T, labels.dataobj)
    assert segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID == sources[0].SeriesInstanceUID
    for keyword in ANONYMISED:
        assert keyword not in sources[0] or segmentation[keyword].value == sources[0][keyword].value


def test_a_viewer_that_goes_by_position_finds_the_same_voxels(tmp_path):
    write_series(LABELS, tmp_path / "in")
    volume = write_as_its_own_mask(read_volume(tmp_path / "in"), tiny_model(), tmp_path).get_volume(
        combine_segments=True
    )
    to_labels = np.linalg.inv(LABELS.affine) @ np.diag([-1, -1, 1, 1]) @ volume.affine
    places = nibabel.affines.apply_affine(to_labels, np.argwhere(volume.array))
    np.testing.assert_allclose(places, places.round(), atol=1e-2)
    np.testing.assert_array_equal(LABELS.dataobj[tuple(places.round().astype(int).T)], volume.array[volume.array > 0])
    assert len(places) == np.count_nonzero(LABELS.dataobj)


@pytest.mark.parametrize("share_geometry", [True, False])
def test_each_frame_of_an_enhanced_image_gets_its_own_mask_back(tmp_path, share_geometry):
    source = highdicom.imread(path := write_enhanced(LABELS, tmp_path / "a", share_geometry))
    numbers = list(range(1, source.NumberOfFrames + 1))
    frames = write_as_its_own_mask(read_volume(path), tiny_model(), tmp_path).get_pixels_by_source_frame(
        source.SOPInstanceUID, numbers, combine_segments=True, assert_missing_frames_are_empty=True
    )
    np.testing.assert_array_equal(frames, source.get_frames(numbers))


@pytest.mark.parametrize(
    "attributes",
    [{}, ANONYMISED, {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": None, "PixelSpacing": [0, 0]}],
)
@pytest.mark.parametrize("rows", [ROWS, 0 * ROWS], ids=["found", "empty"])
def test_a_radiograph_gets_its_mask_back(tmp_path, attributes, rows):
    path = write_dicom(tmp_path / "a", rows, **attributes)
    segmentation = write_as_its_own_mask(read_radiograph(path), chest_model(FIVE_LABELS), tmp_path)
    frames = segmentation.get_pixels_by_source_instance([dcmread(path).SOPInstanceUID], combine_segments=True)
    np.testing.assert_array_equal(frames, [rows])


def test_segments_are_coded_with_their_side_and_numbered_from_one(tmp_path):
    left, right, lung, clavicle, tissue = "7771000", "24028007", "39607008", "51299004", "85756007"
    path = write_dicom(tmp_path / "a", ROWS)
    chest = write_as_its_own_mask(read_radiograph(path), chest_model(FIVE_LABELS), tmp_path)
    assert codes(chest) == [[lung, left], [lung, right], ["80891009"], [clavicle, left], [clavicle, right]]
    own = write_as_its_own_mask(read_radiograph(path), chest_model({"left_rib": 4, "lungs": 2}), tmp_path)
    assert codes(own) == [[lung, "51440002"], [tissue, left]]
    assert [segment.SegmentLabel for segment in own.SegmentSequence] == ["lungs", "left_rib"]
    np.testing.assert_array_equal(own.pixel_array, [ROWS == 2, ROWS == 4])
    brain = write_as_its_own_mask(read_volume(write_enhanced(LABELS, path)), tiny_model(), tmp_path)
    assert codes(brain) == [
        ["49841001"],
        ["42695009", left],
        ["42695009", right],
        ["5366008", left],
        ["5366008", right],
    ]


def test_a_source_without_its_uid_is_refused(tmp_path):
    image = dcmread(path := write_dicom(tmp_path / "a", ROWS))
    del image.SOPInstanceUID
    image.save_as(path)
    with pytest.raises(InputError, match="lack their SOP UIDs"):
        write_as_its_own_mask(read_radiograph(path), chest_model(), tmp_path)
    assert list(tmp_path.iterdir()) == [path]


def test_without_highdicom_the_run_ends_before_it_starts(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "highdicom", None)
    assert command("chest", write_dicom(tmp_path / "a", ROWS), "--out", tmp_path / "out", "--dicom-seg") == 1
    assert capsys.readouterr().err == "error: --dicom-seg needs highdicom: pip install highdicom\n"
    assert not (tmp_path / "out").exists()
