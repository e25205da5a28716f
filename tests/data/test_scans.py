import pytest

from capsnet_monai.data import find_scans
from capsnet_monai.errors import InputError
from tests.phantoms import touch


def names(inputs, output_dir="out"):
    return [case["name"] for case in find_scans(inputs, output_dir, "brain")]


def test_a_folder_keeps_its_subfolders_and_leaves_out_results_and_hidden_files(tmp_path):
    touch(tmp_path, "a.b.nii.gz", "x/T1.MGZ", "y/T1.nii", "notes.txt", "._a.nii", ".git/c.nii", "out/a.b_seg.nii.gz")
    assert names(tmp_path) == ["a.b", "x/T1", "y/T1"]


def test_equal_names_get_what_tells_them_apart(tmp_path):
    files = touch(tmp_path, "s1/mri/t1.mgz", "s2/mri/t1.mgz", "a.nii", "a.mgz", "b.nii")
    assert names(files) == ["s1/mri/t1", "s2/mri/t1", "a_nii", "a_mgz", "b"]
    assert names([tmp_path / "s1", tmp_path / "s2"]) == ["s1/mri/t1", "s2/mri/t1"]


def test_no_mask_takes_the_place_of_an_input(tmp_path):
    assert names(touch(tmp_path, "a.nii.gz", "a_seg.nii.gz"), tmp_path) == ["a_2", "a_seg"]


def test_a_file_given_twice_is_one_case(tmp_path):
    touch(tmp_path, "x/a.nii")
    assert names([tmp_path / "x", tmp_path / "x/a.nii", tmp_path / "x/../x/a.nii"]) == ["a"]


def test_linked_folders_are_followed_and_a_loop_ends(tmp_path):
    touch(tmp_path, "store/a.nii", "in/b.nii")
    (tmp_path / "in/linked").symlink_to(tmp_path / "store")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert names(tmp_path / "in") == ["b", "linked/a"]


def test_no_scan_at_all_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no scans found"):
        find_scans(tmp_path, "out", "brain")
