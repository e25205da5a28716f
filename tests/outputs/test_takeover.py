"""An output folder of the first release is taken over with nothing lost."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from capsnet_monai.data.naming import record_path
from tests.cohorts import Study
from tests.phantoms import save, voxels, write_json
from tests.radiographs import pixels, save_picture
from tests.release.surface import RELEASE

IMAGES = "data/images"


@pytest.fixture(params=["brain", "chest"])
def released(request, tmp_path, monkeypatch):
    """Its table's paths start from the working folder."""
    monkeypatch.chdir(tmp_path)
    root = shutil.copytree(RELEASE / request.param, tmp_path / request.param)
    return Study(request.param, root, root / "run/model.pt")


def erase_a_structure(path):
    if path.suffix == ".png":
        save_picture(pixels(path) % 3, path)
        return "heart_px"
    save(nibabel.Nifti1Image(voxels(path) % 5, nibabel.load(path).affine), path)
    return "right_hippocampus_mm3"


def test_collect_gives_its_table_and_pictures_and_keeps_every_file(released):
    files, table = {path.read_bytes() for path in released.out.rglob("*") if path.is_file()}, released.rows()
    assert released.collect() == 0
    for old, new in zip(table, released.rows(), strict=True):
        assert new.items() >= (old | {"input": str(Path(old["input"]).absolute())}).items()
        assert new["mask"].startswith(Path(old["input"]).name[:5])
    assert files <= {path.read_bytes() for path in released.out.rglob("*") if path.is_file()}
    assert (released.out / "report.html").read_text("utf-8").count('src="data:image/jpeg') == len(table)


@pytest.mark.parametrize("first", ["collect", "run"])
def test_a_correction_made_before_the_upgrade_counts(released, first):
    table, name = released.rows(), next(iter(released.masks()))
    column = erase_a_structure(released.out / name)
    correction = released.masks()[name]
    (released.out / "review.csv").write_text(f"input,decision\n{table[0]['input']},accept\n")
    assert (released.collect() if first == "collect" else released.run(IMAGES)) == 0
    row = released.rows()[0]
    assert (float(row[column]), row["edited"], row["review"], row["message"]) == (
        0,
        "true",
        "accept",
        table[0]["message"],
    )
    assert list(row.values())[4:6] == list(table[0].values())[4:6]
    assert (len(released.masks()), released.masks()[name]) == (len(table), correction)


def test_collect_knows_each_subject_for_the_review_and_keeps_it_without_the_scans(released):
    (released.root / IMAGES / "participants.tsv").write_text("participant_id\tage\nsub-case0\t71\n")
    (released.out / "review.csv").write_text("input,decision\nsub-case0,reject\n")
    assert released.collect() == 0
    table = released.rows()
    assert [table[0][column] for column in ("subject", "age", "review")] == ["sub-case0", "71", "reject"]
    shutil.rmtree(released.root / IMAGES)
    assert released.collect() == 0
    assert released.rows() == table


@pytest.mark.parametrize("table", ["as written", "from a spreadsheet", "deleted"])
def test_another_input_of_a_known_name_replaces_no_mask_and_the_known_ones_keep_theirs(released, table):
    path, masks = released.out / "measurements.csv", released.masks()
    if table == "from a spreadsheet":
        path.write_text(path.read_text().replace("; ", " ").replace(",", ";").replace(".0;", ",0;"), "utf-8-sig")
    if table == "deleted":
        path.unlink()
    ending = {"brain": "nii.gz", "chest": "png"}[released.task]
    released.add(f"new/case0.{ending}", 50)
    assert released.run("new") == 0
    assert released.masks().items() > masks.items()
    assert released.run(IMAGES) == 0
    assert released.column("mask") == list(masks)


def test_a_changed_scan_is_known_by_the_path_in_the_old_table(released):
    masks, scan = released.masks(), min((released.root / IMAGES).iterdir())
    released.add(scan, 50)
    assert released.run(IMAGES, flags=["--shard", "1/9"]) == 0
    assert released.masks().keys() == masks.keys()


@pytest.mark.parametrize("flags", [[], ["--freesurfer-ids"]], ids=["plain", "freesurfer"])
def test_each_masks_values_are_told_from_its_voxels_whatever_the_next_run_writes(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    root = shutil.copytree(RELEASE / "brain", tmp_path / "brain")
    study = Study("brain", root, root / "run/model.pt")
    for name, left_thalamus in (("case0", 10), ("case1", 2)):
        path = study.out / f"{name}_seg.nii.gz"
        labels = np.zeros_like(voxels(path))
        labels[0, 0, :3] = left_thalamus
        save(nibabel.Nifti1Image(labels, nibabel.load(path).affine), path)
    assert study.run(IMAGES, flags=flags) == 0
    assert study.column("left_thalamus_mm3")[:2] == ["192.0"] * 2


def test_of_two_masks_of_one_scan_the_corrected_one_counts(released, capsys):
    """The release wrote NAME_2 when an editor had dropped the stamp."""
    count, first = len(released.rows()), next(iter(released.masks()))
    second, record = first.replace("_seg", "_2_seg"), json.loads(record_path(released.out, first).read_text())
    shutil.copy(released.out / first, released.out / second)
    write_json(record_path(released.out, second), record | {"outputs": {second: record["outputs"][first]}})
    erase_a_structure(released.out / first)
    assert released.run(IMAGES) == released.collect() == 0
    assert (len(released.rows()), released.column("mask")[0], released.column("edited")[0]) == (count, first, "true")
    assert f"{second} is a second mask" in capsys.readouterr().err


def test_an_earlier_correction_is_checked_against_its_scan_and_measured_without_it(released, capsys):
    path = released.out / next(iter(released.masks()))
    column, size = erase_a_structure(path), path.stat().st_size
    images = (released.root / IMAGES).rename(released.root / "away")
    assert released.collect() == 0
    assert "cannot be checked without its scan" in capsys.readouterr().err
    assert (float(released.column(column)[0]), path.stat().st_size) == (0, size)
    images.rename(released.root / IMAGES)
    save_picture(pixels(path)[1:], path) if path.suffix == ".png" else save(nibabel.load(path).slicer[1:], path)
    assert released.collect() == 1
    assert "another grid" in released.column("message")[0]
