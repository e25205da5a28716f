import pytest

from capsnet_monai.data import find_labelled_cases, label_values, require_classes, split_by_subject
from capsnet_monai.errors import InputError
from tests.phantoms import LABELS, touch, write_folder, write_json


def subjects(source, section="training"):
    return [case["subject"] for case in find_labelled_cases(source, section)]


def test_a_folder_pairs_files_by_name_and_finds_bids_and_adni_subjects(tmp_path):
    stems = ["ADNI_002_S_0295_MR_I45108", "plain", "sub-01/anat/T1w", "sub-01_ses-2_T1w"]
    touch(tmp_path, *(f"images/{stem}.nii.gz" for stem in stems), *(f"labels/{stem}.mgz" for stem in stems))
    assert subjects(tmp_path) == ["002_S_0295", "plain", "sub-01", "sub-01"]
    assert find_labelled_cases(tmp_path)[1]["label"] == str(tmp_path / "labels/plain.mgz")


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
    assert find_labelled_cases(tmp_path / "bert") == [expected]


@pytest.mark.parametrize(
    ("files", "listed", "message"),
    [
        (["images/a.nii", "labels/b.nii"], None, r"a\.nii: needs one label file"),
        (["images/a.nii"], None, "no labels/"),
        (["s/mri/brainmask.mgz"], None, r"aseg\.mgz: no such file"),
        (["a.nii"], None, "no labelled scans"),
        (["dataset.json"], None, "cannot be read as JSON"),
        ([], [], 'no cases under "training"'),
        ([], ["a.nii"], 'case 1 of "training" needs'),
        (["a.nii"], [{"image": "a.nii", "label": "b.nii"}], r"b\.nii: no such file"),
        (["a.nii"], [{"image": "a.nii", "label": "a.nii"}] * 2, "listed twice"),
    ],
)
def test_incomplete_data_is_refused_with_the_cause(tmp_path, files, listed, message):
    touch(tmp_path, *files)
    if listed is not None:
        write_json(tmp_path / "dataset.json", {"training": listed})
    with pytest.raises(InputError, match=message):
        find_labelled_cases(tmp_path)


@pytest.mark.parametrize(
    ("count", "fraction", "held_out"), [(20, 0.15, 3), (2, 0.01, 1), (2, 0.9, 1), (1, 0.5, 0), (5, 0, 0)]
)
def test_a_split_keeps_each_subject_on_one_side_whatever_the_order(count, fraction, held_out):
    cases = [{"subject": str(index % count)} for index in range(3 * count)]
    split, reverse = (split_by_subject(order, fraction) for order in (cases, cases[::-1]))
    training, validation = ({case["subject"] for case in split[side]} for side in ("training", "validation"))
    assert (len(training), len(validation)) == (count - held_out, held_out)
    assert len(split["validation"]) == 3 * held_out
    assert reverse["validation"] == split["validation"][::-1]


def test_the_wrong_preset_is_refused_and_the_right_one_named(tmp_path):
    freesurfer = label_values(LABELS, "freesurfer")
    cases = find_labelled_cases(write_folder(tmp_path, 1, freesurfer))
    require_classes(cases, freesurfer)
    with pytest.raises(InputError, match=r"third_ventricle \(value 4\).*fit the preset freesurfer"):
        require_classes(cases, label_values(LABELS, "neuromorphometrics"))
