import pytest

from capsnet_monai.data import find_labelled_cases, name_cases
from capsnet_monai.errors import InputError
from capsnet_monai.transforms import LoadVolumed
from tests.phantoms import touch, write_json
from tests.volumes import assert_same_scan, whole_numbers, write_volume


def subjects(source, section="training"):
    return [case["subject"] for case in find_labelled_cases(source, "brain", section)]


def test_a_folder_pairs_files_by_name_and_finds_bids_and_adni_subjects(tmp_path):
    stems = ["ADNI_002_S_0295_MR_I45108", "plain", "sub-01/anat/T1w", "sub-01_ses-2_T1w"]
    touch(tmp_path, *(f"images/{stem}.nii.gz" for stem in stems), *(f"labels/{stem}.mgz" for stem in stems))
    assert subjects(tmp_path) == ["002_S_0295", "plain", "sub-01", "sub-01"]
    assert find_labelled_cases(tmp_path, "brain")[1]["label"] == str(tmp_path / "labels/plain.mgz")


def test_a_list_states_subjects_and_keeps_its_test_cases_out_of_training_even_given_as_a_folder(tmp_path):
    touch(tmp_path, *(f"{kind}/{stem}.nii" for kind in ("images", "labels") for stem in ("a", "sub-2", "c")))
    content = {
        "training": [
            {"image": "./images/a.nii", "label": "labels/a.nii", "subject": 0},
            {"image": "images\\sub-2.nii", "label": str(tmp_path / "labels/sub-2.nii")},
        ],
        "test": [{"image": "images/c.nii", "label": "labels/c.nii", "subject": "held"}],
    }
    assert subjects(write_json(tmp_path / "dataset.json", content)) == subjects(tmp_path) == ["0", "sub-2"]
    assert subjects(tmp_path, "test") == ["held"]


def test_a_freesurfer_folder_gives_each_subjects_stripped_brain_and_aseg(tmp_path):
    folders = ["bert", "fsaverage", "sub-1_ses-1", "sub-1_ses-2"]
    touch(tmp_path, *(f"{folder}/mri/{name}.mgz" for folder in folders for name in ("brainmask", "aseg", "orig")))
    assert subjects(tmp_path) == ["bert", "sub-1", "sub-1"]
    mri = tmp_path / "bert/mri"
    expected = {"image": str(mri / "brainmask.mgz"), "label": str(mri / "aseg.mgz"), "subject": "bert"}
    assert find_labelled_cases(tmp_path / "bert", "brain") == [expected]


@pytest.mark.parametrize(
    ("files", "listed", "message"),
    [
        (["images/a.nii", "labels/a.nii", "labels/a.mgz"], None, r"a\.nii: several label files"),
        (["images/a.nii"], None, "no labels/"),
        (["a.nii"], None, "no labelled scans"),
        (["dataset.json"], None, "cannot be read as JSON"),
        ([], [], 'no cases under "training"'),
        ([], ["a.nii"], 'case 1 of "training" needs'),
        (["a.nii"], [{"image": "a.nii", "label": "a.nii"}] * 2, "listed twice"),
    ],
)
def test_incomplete_data_is_refused_with_the_cause(tmp_path, files, listed, message):
    touch(tmp_path, *files)
    if listed is not None:
        write_json(tmp_path / "dataset.json", {"training": listed})
    with pytest.raises(InputError, match=message):
        find_labelled_cases(tmp_path, "brain")


def test_a_folder_pairs_images_and_labels_of_any_format(tmp_path):
    scans = [whole_numbers().slicer[10:16, 20:25, start : start + 5] for start in (10, 20)]
    for pair in ("a", "a.nrrd"), ("b.hdr", "b.hdr"), ("c.dcm", "c.mhd"):
        for scan, kind, name in zip(scans, ("images", "labels"), pair, strict=True):
            write_volume(scan, tmp_path / kind / name)
    cases = name_cases(find_labelled_cases(tmp_path, "brain"), "out", "brain")
    assert [(case["name"], len(case["files"])) for case in cases] == [("a", 5), ("b", 2), ("c", 1)]
    for case in map(LoadVolumed(["image", "label"]), cases):
        assert_same_scan(case["image"], scans[0])
        assert_same_scan(case["label"], scans[1])
