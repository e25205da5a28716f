"""The committed weights on real data.

Each bound on a test section lies at least half a point of Dice from the model card's figure. A closer one would choose
among retrained weights by their test scores.
"""

from pathlib import Path

import nibabel
import numpy as np
import pytest

from benchmarks.contrasts import GROUPS, agreement, volume_differences
from benchmarks.volumes import HIPPOCAMPI, labelled_mm3, measure, measured_mm3, paint_rim
from capsnet_monai.data import find_labelled_cases
from capsnet_monai.models.atlas import ATLAS
from tests.phantoms import command, count_flagged, dice, read_means, read_rows, voxels

pytestmark = pytest.mark.slow


def mean_dice(first, second):
    return np.mean([dice(first == structure.value, second == structure.value) for structure in ATLAS.values()])


def test_accuracy_on_the_miccai_2012_test_scans(real_data, tmp_path):
    data = real_data / "brain/miccai2012/dataset.json"
    assert command("evaluate", "whole-brain", "--data", data, "--out", tmp_path) == 0
    means = read_means(tmp_path)
    assert means["all_structures", "dice"] >= 0.74
    assert means["not_cortex", "dice"] >= 0.82
    assert np.mean([means[name, "dice"] for name in HIPPOCAMPI]) >= 0.845
    assert np.mean([means[f"{side}_thalamus", "dice"] for side in ("left", "right")]) >= 0.9
    assert count_flagged(tmp_path) <= 1
    assert {row["intracranial_mm3"] for row in read_rows(tmp_path / "measurements.csv")} == {""}


def test_accuracy_on_whole_heads_from_another_scanner(real_data, tmp_path):
    data = real_data / "brain/ixi_2mm/dataset.json"
    assert command("evaluate", "whole-brain", "--data", data, "--out", tmp_path) == 0
    assert read_means(tmp_path)["all_structures", "dice"] >= 0.7
    assert count_flagged(tmp_path) <= 1
    measured = [float(row["intracranial_mm3"]) for row in read_rows(tmp_path / "measurements.csv")]
    labelled = [labelled_mm3(case) for case in find_labelled_cases(data, "whole-brain", "test")]
    assert np.abs(np.divide(measured, labelled) - 1).mean() <= 0.025


@pytest.fixture(scope="module")
def rim_losses(real_data, tmp_path_factory):
    """The share of the hippocampi that is painted as fluid, and the shares that are measured as lost."""
    folder = tmp_path_factory.mktemp("rims")
    cases = find_labelled_cases(real_data / "brain/miccai2012/dataset.json", "whole-brain", "training")
    [case] = [case for case in cases if Path(case["image"]).name == "1001.nii.gz"]  # a validation case
    paths = {grey: folder / f"{grey}.nii" for grey in ("dark", "faint")}
    [painted] = {paint_rim(case, "upper", grey, path) for grey, path in paths.items()}
    intact, dark, faint = (measured_mm3(row, HIPPOCAMPI) for row in measure([case["image"], *paths.values()], folder))
    return {"painted": painted, "dark": 1 - dark / intact, "faint": 1 - faint / intact}


def test_a_rim_of_the_hippocampi_that_is_painted_as_fluid_is_measured_as_lost(rim_losses):
    assert rim_losses["dark"] == pytest.approx(rim_losses["painted"], rel=0.25)
    assert rim_losses["faint"] > 0.4 * rim_losses["painted"]  # the failure below must not grow


@pytest.mark.xfail(raises=AssertionError, strict=True, reason="the weights take half of this rim for tissue")
def test_a_faint_rim_is_measured_as_closely_as_a_dark_one(rim_losses):
    assert rim_losses["faint"] == pytest.approx(rim_losses["painted"], rel=0.25)


def test_gadolinium_changes_the_mask_little(real_data, tmp_path):
    folder = real_data / "brain/contrasts/registered"
    rows = measure([folder / f"{name}.nii.gz" for name in ("T1", "T1c")], tmp_path)
    # This head's asymmetry is reversed, so every scan of it has a warning.
    assert ["the expected Dice is only" in row["message"] for row in rows] == [False, False]
    assert mean_dice(voxels(tmp_path / "T1_seg.nii.gz"), voxels(tmp_path / "T1c_seg.nii.gz")) >= 0.8


def test_the_masks_of_a_t2_and_a_flair_agree_with_that_of_the_t1(real_data, tmp_path):
    scores = agreement(real_data / "brain/contrasts/registered", tmp_path)
    assert [row["contrast"] for row, _ in scores] == ["T2", "FLAIR"]
    bounds = {"All 132": 75, "Cerebral white matter": 85, "Thalami": 85, "Hippocampi": 78}
    for row, means in scores:
        assert "the expected Dice is only" not in row["message"]
        assert [group for group, least in bounds.items() if means[group] < least] == []


def test_a_clinical_flair_gives_about_the_volumes_of_the_t1(real_data, tmp_path):
    t1, parts = real_data / "brain/contrasts/clinical/person4_visit1_T1.nii.gz", ("Thalami", "Hippocampi")
    [row], differences = volume_differences([t1], "FLAIR", tmp_path, [GROUPS[part] for part in parts])
    assert (row["contrast"], row["status"]) == ("FLAIR", "ok")
    assert np.abs(differences).max() < 0.15


def test_a_t1_with_very_weak_contrast_is_not_taken_for_a_flair(real_data, tmp_path):
    scan = nibabel.load(real_data / "brain/contrasts/clinical/person4_visit1_T1.nii.gz")
    nibabel.Nifti1Image(scan.get_fdata().clip(0) ** 0.5, scan.affine).to_filename(tmp_path / "flat.nii")
    [row] = measure([tmp_path / "flat.nii"], tmp_path / "out")
    assert (row["contrast"], row["status"]) == ("T1", "ok")


def test_brain_sends_a_t2_and_a_flair_to_whole_brain(real_data, tmp_path):
    scans = [real_data / f"brain/contrasts/clinical/person4_visit1_{name}.nii.gz" for name in ("T2", "FLAIR")]
    assert all("whole-brain takes T2, FLAIR and PD" in row["message"] for row in measure(scans, tmp_path, task="brain"))


def test_thick_slices_and_a_strong_bias_field_get_no_warning(real_data, tmp_path):
    names = "clinical/person1_visit1_T1", "coil_even_T1", "coil_biased_T1"
    rows = measure([real_data / f"brain/contrasts/{name}.nii.gz" for name in names], tmp_path)
    assert [row["status"] for row in rows] == ["ok"] * 3
    assert all(1 < measured_mm3(row, ["cortex"]) / measured_mm3(row, ["white_matter"]) < 1.6 for row in rows)
    assert measured_mm3(rows[2], ["cortex"]) == pytest.approx(measured_mm3(rows[1], ["cortex"]), rel=0.05)
