import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from capsnet_monai.data import find_labelled_cases, find_scans
from capsnet_monai.errors import InputError
from capsnet_monai.readers.choice import load_radiograph, load_volume
from tests.dicoms import write_dicom
from tests.phantoms import command, read_rows, touch

TASKS = pytest.mark.parametrize(("task", "load"), [("brain", load_volume), ("chest", load_radiograph)])


def dangle(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to("missing")


def inputs(folder, task="brain"):
    return [Path(case["image"]).relative_to(folder).as_posix() for case in find_scans(folder, "out", task)]


def forbid(monkeypatch, owner, function, name):
    """The tests may run as root, whom no mode keeps out."""
    allowed = getattr(owner, function)

    def guarded(path, *arguments, **options):
        if name in Path(path).parts:
            raise PermissionError(13, "Permission denied", str(path))
        return allowed(path, *arguments, **options)

    monkeypatch.setattr(owner, function, guarded)


@TASKS
def test_a_link_to_what_may_be_a_scan_or_a_folder_fails_with_its_target(tmp_path, task, load):
    links = ["1.2.840.5", "IM.MR", "a.dcm", "b.nii.gz", "series/IM1", "series/IM2.gz", "visit"]
    dangle(tmp_path, *links, "notes.txt", "a.json", "README")
    assert inputs(tmp_path, task) == links
    for link in links:
        with pytest.raises(InputError, match=f"{link}: a link to missing, which is missing"):
            load(tmp_path / link)


@TASKS
def test_a_locked_or_empty_file_without_an_extension_fails_with_the_cause(tmp_path, monkeypatch, task, load):
    touch(tmp_path, "IM1", "locked", "DONE", "slurm-123.out", "job.e1234")
    (tmp_path / "notes2").write_text("not a scan")
    os.mkfifo(tmp_path / "pipe1")
    forbid(monkeypatch, Path, "open", "locked")
    assert inputs(tmp_path, task) == ["IM1", "locked"]
    for name, cause in {"IM1": "it is empty", "locked": "no permission"}.items():
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            load(tmp_path / name)


@pytest.mark.parametrize("task", ["brain", "chest"])
def test_a_folder_that_cannot_be_listed_gets_a_warning(tmp_path, monkeypatch, caplog, task):
    touch(tmp_path, "a.nii", "lost+found/b.nii", "z/c.nii")
    forbid(monkeypatch, os, "scandir", "lost+found")
    assert inputs(tmp_path, task) == ["a.nii", "z/c.nii"]
    [line] = caplog.messages
    assert line.startswith(f"{tmp_path / 'lost+found'}: cannot be listed (Permission denied)")


def test_no_bids_subject_vanishes(tmp_path, caplog):
    touch(tmp_path, "sub-1/anat/sub-1_T1w.nii", "sub-2/anat/sub-2_T2w.nii", "sub-2/anat/sub-2_T1w.json")
    dangle(tmp_path, "sub-1/func", "sub-3", "sub-4/ses-1", "sub-5/anat/sub-5_T1w.nii", "derivatives", "fsaverage")
    assert inputs(tmp_path) == ["sub-1/anat/sub-1_T1w.nii", "sub-3", "sub-4/ses-1", "sub-5/anat/sub-5_T1w.nii"]
    assert caplog.messages == [f"{tmp_path / 'sub-2'}: this BIDS subject has no T1w image, and is left out"]


def test_the_others_finish(tmp_path, radiograph_folder, tiny_chest_weights):
    dangle(tmp_path / "in", "annexed.dcm")
    shutil.copy(radiograph_folder / "images/case0.png", tmp_path / "in")
    assert command("chest", tmp_path / "in", "--out", tmp_path / "out", "--weights", tiny_chest_weights) == 1
    assert [row["status"] == "failed" for row in read_rows(tmp_path / "out/measurements.csv")] == [True, False]


def test_a_damaged_file_among_dicom_files_is_a_case(tmp_path):
    write_dicom(tmp_path / "IM1", np.ones((4, 4), np.uint8))
    for name in "IM2", "notes2":
        (tmp_path / name).write_text("not a scan")
    assert inputs(tmp_path, "chest") == ["IM1", "IM2"]


def test_a_freesurfer_subject_that_was_not_fetched_is_a_labelled_case(tmp_path):
    touch(tmp_path, "a/mri/brainmask.mgz", "notes/b.txt")
    dangle(tmp_path, "b/mri/brainmask.mgz", "c", "d/mri", "fsaverage", "log.txt")
    assert [case["subject"] for case in find_labelled_cases(tmp_path, "brain")] == ["a", "b", "c", "d"]


@TASKS
def test_content_that_was_not_fetched_and_a_damaged_slice_fail_with_the_cause(tmp_path, task, load):
    contents = {"a": b"version https://git-lfs.github.com/spec/v1\n", "b.nii": b"/annex/objects/MD5E-s1--a.nii\n"}
    for name, content in {**contents, "IM1": bytes(range(256))}.items():
        (tmp_path / name).write_bytes(content)
    assert inputs(tmp_path, task) == ["IM1", "a", "b.nii"]
    for name in contents:
        with pytest.raises(InputError, match=f"{name}: it only points to content in Git LFS or git-annex"):
            load(tmp_path / name)


def test_a_freesurfer_subject_without_a_brainmask_gets_a_warning(tmp_path, caplog):
    touch(tmp_path, "a/mri/brainmask.mgz", "b/mri/orig.mgz", "fsaverage/mri/orig.mgz")
    assert len(find_labelled_cases(tmp_path, "brain")) == 1
    assert caplog.messages == [f"{tmp_path / 'b'}: it has no mri/brainmask.mgz, so it is left out"]
