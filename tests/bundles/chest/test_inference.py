"""The real inference and evaluate configs, on synthetic radiographs."""

import json
import shutil

import numpy as np
import pytest
import torch
from monai.transforms import SaveImaged

from capsnet_monai.runs.workflows import bundle_root, load_workflow
from tests.phantoms import command, dice, read_rows
from tests.radiographs import LABELS, pixels, radiograph, save_picture


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def segment(tiny_chest_weights, out):
    return lambda *arguments: command("chest", "--out", out, "--weights", tiny_chest_weights, *arguments)


@pytest.fixture
def picture(tmp_path):
    return save_picture(radiograph(9)[0], tmp_path / "in/a.png")


def test_a_radiograph_gives_a_mask_a_row_and_a_report(segment, picture, out):
    assert segment(picture) == 0
    files = {"a_seg.png", "measurements.csv", "measurements.json", "methods.md", "report.html"}
    assert {path.name for path in out.iterdir()} == {*files, ".capsnet_monai"}
    mask, [row] = pixels(out / "a_seg.png"), read_rows(out / "measurements.csv")
    areas = [f"{name}_{unit}" for unit in ("px", "mm2") for name in LABELS]
    assert list(row)[:-6] == ["input", "status", "message", "cardiothoracic_ratio", *areas, "version", "weights_sha256"]
    assert (mask.dtype, row["heart_mm2"]) == (np.uint8, "")
    assert row["status"] == "warning"
    assert row["message"].startswith("the image is blurred")  # the phantom has no ribs or vessels
    assert [int(row[f"{name}_px"]) for name in LABELS] == np.bincount(mask.ravel())[1:].tolist()
    assert float(row["cardiothoracic_ratio"]) == pytest.approx(0.38 / 0.76, abs=0.03)
    page = (out / "report.html").read_text()
    assert page.count('src="data:image/jpeg;base64,') == 1
    assert f"{float(row['cardiothoracic_ratio']):.3f}" in page


@pytest.mark.parametrize(
    ("width", "height", "borders", "name"),
    [(301, 190, 0, "a.png"), (150, 333, 0, "a.JPG"), (120, 120, ((3, 50), (90, 0)), "a.png")],
)
def test_the_mask_overlays_an_image_that_is_not_square(segment, tmp_path, out, width, height, borders, name):
    image, truth = (np.pad(rows, borders) for rows in radiograph(9, width, height))
    assert segment(save_picture(image, tmp_path / name, quality=98)) == 0
    mask = pixels(out / "a_seg.png")
    assert min(dice(mask == value, truth == value) for value in LABELS.values()) > 0.93


def test_each_bad_input_gets_one_line_and_a_failed_row_and_the_rest_finish(segment, picture, out, capsys):
    folder = picture.parent
    (folder / "cut.png").write_bytes(picture.read_bytes()[:999])
    (folder / "notes.txt").write_text("not a picture")
    (folder / "empty").mkdir()
    save_picture(np.zeros((99, 99), np.uint8), folder / "zeros.jpg")
    (out / "blocked_seg.png").mkdir(parents=True)
    shutil.copy(picture, folder / "blocked.png")
    causes = {
        "cut.png": "truncated",
        "absent.png": "no such file",
        "notes.txt": "not a PNG, JPEG",
        "empty": "a folder with no PNG",
        "zeros.jpg": "blank",
        "blocked.png": "Is a directory",
    }
    assert segment(*(folder / name for name in causes), picture) == 1
    *failed, good = read_rows(out / "measurements.csv")
    lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("warning")]
    for (name, cause), row, line in zip(causes.items(), failed, lines, strict=True):
        assert row["status"] == "failed"
        assert line.startswith(f"failed: {folder / name}: ")
        assert cause in line
    assert int(good["heart_px"]) > 0
    assert [path.name for path in out.glob("*.png") if path.is_file()] == ["a_seg.png"]


def test_no_mask_replaces_another_or_a_users_own_and_none_is_read_as_an_input(tiny_chest_weights, picture):
    folder = picture.parent
    save_picture(radiograph(1)[0], folder / "b.png")
    save_picture(radiograph(2)[0], folder / "b.jpg")
    manual = save_picture(radiograph(9)[1], folder / "a_seg.png").read_bytes()
    for _ in range(2):
        assert command("chest", folder, "--out", folder, "--weights", tiny_chest_weights) == 0
    assert (folder / "a_seg.png").read_bytes() == manual
    masks = {"a_seg.png", "a_2_seg.png", "b_png_seg.png", "b_jpg_seg.png"}
    assert {path.name for path in folder.glob("*_seg.png")} == masks
    assert len(read_rows(folder / "measurements.csv")) == 3


def test_the_brains_weights_are_an_error(picture, out, capsys):
    assert command("chest", picture, "--out", out, "--weights", bundle_root("brain") / "models/model.pt") == 1
    assert "it is for the task 'brain', not 'chest'" in capsys.readouterr().err
    assert not out.exists()


def test_the_parts_that_monai_label_uses_give_the_commands_mask_with_x_first(
    segment, tiny_chest_weights, tmp_path, out
):
    path = save_picture(radiograph(9, 140, 90)[0], tmp_path / "a.png")
    assert segment(path) == 0
    workflow = load_workflow("chest", "inference", {"weights": tiny_chest_weights, "device": "cpu"})
    workflow.initialize()
    workflow.network_def.load_state_dict(torch.load(tiny_chest_weights))
    case = workflow.preprocessing({"image": str(path)})
    with torch.no_grad():
        case["pred"] = workflow.inferer(case["image"][None], workflow.network_def)[0]
    for transform in workflow.postprocessing.transforms:
        case = case if isinstance(transform, SaveImaged) else transform(case)
    assert case["pred"].dtype == torch.uint8
    np.testing.assert_array_equal(case["pred"], pixels(out / "a_seg.png").T)
    ratio = json.loads(json.dumps(case["result"]))["cardiothoracic_ratio"]
    assert str(ratio) == read_rows(out / "measurements.csv")[0]["cardiothoracic_ratio"]


def test_evaluation_scores_the_written_masks_and_a_case_without_its_label_fails_alone(
    tiny_chest_weights, radiograph_folder, tmp_path, out
):
    data = shutil.copytree(radiograph_folder, tmp_path / "data")
    (data / "labels/case3.png").unlink()
    assert command("evaluate", "chest", "--data", data, "--out", out, "--weights", tiny_chest_weights) == 1
    pairs = [(pixels(out / f"case{n}_seg.png"), pixels(data / f"labels/case{n}.png")) for n in range(3)]
    summary = {(row["structure"], row["metric"]): row for row in read_rows(out / "summary.csv")}
    for name, value in LABELS.items():
        expected = np.mean([dice(mask == value, truth == value) for mask, truth in pairs])
        assert float(summary[name, "dice"]["mean"]) == pytest.approx(expected, abs=1e-4)
    assert summary["heart", "absolute_ratio_error"]["cases"] == "3"
    assert "case3.png: no such file" in read_rows(out / "measurements.csv")[3]["message"]
