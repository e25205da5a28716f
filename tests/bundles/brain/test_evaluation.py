"""The real evaluate config, on phantoms."""

from pathlib import Path

import nibabel
import numpy as np
import pytest

from capsnet_monai.data import label_values
from tests.phantoms import LABELS, command, dice, read_rows, save, voxels, write_folder, write_json

VALUES = label_values(LABELS, "neuromorphometrics")


@pytest.fixture
def evaluate(tiny_weights, tmp_path):
    options = "--out", tmp_path / "out", "--weights", tiny_weights
    return lambda data, preset="neuromorphometrics": command(
        "evaluate", "brain", "--data", data, "--labels", preset, *options
    )


@pytest.fixture
def data(tmp_path):
    return write_folder(tmp_path / "data", 3, VALUES)


def test_a_lists_test_cases_get_the_dice_of_their_written_masks_and_a_mean(evaluate, data, tmp_path):
    shifted = nibabel.load(data / "labels/case2.nii.gz")
    save(nibabel.Nifti1Image(np.roll(shifted.dataobj, 1, 1), shifted.affine), data / "labels/case2.nii.gz")
    cases = [{"image": f"images/case{n}.nii.gz", "label": f"labels/case{n}.nii.gz"} for n in range(3)]
    assert evaluate(write_json(data / "list.json", {"training": cases[:1], "test": cases[1:]})) == 0

    out = tmp_path / "out"
    expected = [
        dice(voxels(out / f"case{n}_seg.nii.gz") == 2, voxels(data / f"labels/case{n}.nii.gz") == 60) for n in (1, 2)
    ]
    rows = [row for row in read_rows(out / "metrics.csv") if row["structure"] == "left_thalamus"]
    assert [float(row["dice"]) for row in rows] == pytest.approx(expected, abs=1e-5)
    assert float(rows[1]["hd95_mm"]) == 4
    summary = {(row["structure"], row["metric"]): row for row in read_rows(out / "summary.csv")}[
        "left_thalamus", "dice"
    ]
    assert float(summary["mean"]) == pytest.approx(np.mean(expected), abs=1e-5)
    assert float(summary["ci95_high"]) - float(summary["mean"]) == pytest.approx(
        12.706 * np.ptp(expected) / 2, abs=1e-3
    )


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("damaged")], ids=["missing", "damaged"])
def test_a_bad_label_fails_alone_and_is_in_no_mean(evaluate, data, tmp_path, capsys, spoil):
    spoil(data / "labels/case0.nii.gz")
    assert evaluate(data) == 1
    assert f"failed: {data / 'labels/case0.nii.gz'}: " in capsys.readouterr().err
    assert [row["dice"] == "" for row in read_rows(tmp_path / "out/metrics.csv")] == [True] * 5 + [False] * 10
    assert {row["cases"] for row in read_rows(tmp_path / "out/summary.csv")} == {"2"}


def test_the_wrong_preset_is_refused(evaluate, data, tmp_path, capsys):
    assert evaluate(data, "freesurfer") == 1
    assert "fit the preset neuromorphometrics" in capsys.readouterr().err
    assert not (tmp_path / "out/summary.csv").exists()


def test_an_overlay_gives_label_values_of_the_users_own(tiny_weights, tmp_path):
    values = {name: 100 + value for name, value in LABELS.items()}
    data, overlay = (
        write_folder(tmp_path / "data", 1, values),
        write_json(tmp_path / "mine.json", {"label_preset": values}),
    )
    assert (
        command("evaluate", "brain", "--data", data, "--out", tmp_path, "--weights", tiny_weights, "--overlay", overlay)
        == 0
    )
    assert min(float(row["dice"]) for row in read_rows(tmp_path / "metrics.csv")) > 0.9
