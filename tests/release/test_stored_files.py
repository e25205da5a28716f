"""What users stored with the release opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from capsnet_monai.workflows import bundle_root, run_workflow
from monai.bundle import ConfigWorkflow

from capsnet_monai.segmenter import Segmenter
from tests.phantoms import command, read_rows, voxels
from tests.radiographs import pixels, save_picture
from tests.release.surface import RELEASE

READERS = {"brain": voxels, "chest": pixels}
each_task = pytest.mark.parametrize("task", READERS)


def assert_released_results(task, out):
    """Another CPU rounds differently, which may turn a voxel at an outline."""
    released = RELEASE / task / "out"
    rows, expected_rows = (read_rows(folder / "measurements.csv") for folder in (out, released))
    for row, expected in zip(rows, expected_rows, strict=True):
        assert list(row)[: len(expected)] == list(expected)
        assert row["input"].endswith(expected["input"])
        assert (row["status"], row["weights_sha256"]) == (expected["status"], expected["weights_sha256"])
        for column in list(expected)[3:-2]:
            assert float(row[column] or 0) == pytest.approx(float(expected[column] or 0), rel=0.03), column
    masks = list(released.glob("*_seg.*"))
    assert len(masks) == len(rows)
    for path in masks:
        assert (READERS[task](out / path.name) != READERS[task](path)).sum() <= 2


def segment(task, out):
    return command(task, f"{task}/data/images", "--weights", f"{task}/run/model.pt", "--out", out)


def flat_weights(checkpoint):
    return torch.cat([value.flatten() for value in torch.load(checkpoint)["network"].values()])


@each_task
def test_weights_with_their_description_give_the_same_masks_and_table(task, stored):
    assert segment(task, "new") == 0
    assert_released_results(task, stored / "new")
    description = Segmenter(task, f"{task}/run/model.pt").model.to_dict()
    assert description.items() >= json.loads((stored / task / "run/model.json").read_text()).items()


@each_task
def test_a_stopped_run_goes_on_as_it_would_have(task, stored, capsys):
    start, expected = (flat_weights(f"{task}/{run}/checkpoint.pt") for run in ("run", "resumed"))
    recipe = "--data", f"{task}/data", "--overlay", f"{task}/recipe.json", "--max-steps", 244
    assert command("train", task, *recipe, "--out", f"{task}/run") == 0
    assert "Resuming from step 240" in capsys.readouterr().out
    assert (flat_weights(f"{task}/run/checkpoint.pt") - expected).norm() < 0.05 * (start - expected).norm()


@each_task
def test_an_output_folder_is_renewed_in_place(task, stored):
    out = stored / task / "out"
    before = {path.relative_to(out) for path in out.rglob("*")}
    assert segment(task, out) == 0
    assert_released_results(task, out)
    after = {path.relative_to(out) for path in out.rglob("*")}
    assert before <= after
    assert not [path for path in after - before if "_seg" in path.name]  # none is numbered, outdated or set aside


def test_a_mask_that_was_corrected_in_an_output_folder_is_not_lost(stored):
    mask = stored / "chest/out/case0_seg.png"
    corrected = np.roll(pixels(mask), 3, 0)
    save_picture(corrected, mask)
    assert segment("chest", "chest/out") == 0
    assert any(np.array_equal(pixels(path), corrected) for path in mask.parent.rglob(mask.name))


def test_a_studys_results_count_as_done_and_give_the_same_tables(stored):
    for table in Path("chest/study").glob("length.*"):
        table.unlink()
    arguments = "chest/study_plan.json", "--chest-data", "chest/study_cases.json", "--out", "chest/study"
    assert command("study", *arguments) == 0
    assert not Path("chest/study/training").exists()
    for name in ("length.csv", "length.md", "length.curves.md"):
        assert Path("chest/study", name).read_text() == (RELEASE / "chest/study" / name).read_text()


def app_bundle(stored, task):
    """The app's copy of the bundle, with the weights that it had beside its configs."""
    root = stored / "label_app" / bundle_root(task).name
    (root / "models/finder").mkdir(parents=True)
    shutil.copy(bundle_root("brain") / "models/finder.pt", root / "models/finder")
    for name in ("model.pt", "model.json"):
        shutil.copy(stored / task / "run" / name, root / "models")
    return root


def run_configs(root, names, **settings):
    run_workflow(ConfigWorkflow([str(root / f"configs/{name}.json") for name in names], bundle_root=root, **settings))


@each_task
def test_an_apps_configs_segment_and_evaluate(task, stored):
    run_configs(app_bundle(stored, task), ["inference", "evaluate"], dataset_dir=f"{task}/data", output_dir="new")
    assert_released_results(task, stored / "new")
    assert min(float(row["dice"]) for row in read_rows(stored / "new/metrics.csv")) > 0.7


@each_task
def test_an_apps_configs_take_the_installed_overlay_for_torchrun(task, stored):
    files = (
        app_bundle(stored, task) / "configs/inference.json",
        bundle_root(task) / "configs/distributed_inference.json",
    )
    assert ConfigWorkflow([str(file) for file in files]).parser.get_parsed_content("messages") is None


@each_task
def test_an_apps_configs_train(task, stored):
    root, recipe = app_bundle(stored, task), json.loads(Path(task, "recipe.json").read_text())
    settings = {**recipe, "max_steps": 2, "weights": root / "models/model.pt"}
    run_configs(root, ["train"], dataset_dir=f"{task}/data", output_dir="new", **settings)
    checkpoint = torch.load("new/checkpoint.pt")
    assert checkpoint["step"] == 2
    assert checkpoint["metrics"]["best"] > 0.7


@each_task
def test_renewing_an_app_keeps_its_weights_and_every_former_config(task, stored):
    root = app_bundle(stored, task)
    former = {path.read_bytes() for path in root.rglob("*") if path.is_file()}
    (stored / "app/model").mkdir(parents=True)
    (stored / "app/main.py").touch()
    root = root.rename(stored / "app/model" / root.name)
    assert command("label-app", "app", "--task", task) == 0
    assert former <= {path.read_bytes() for path in root.rglob("*") if path.is_file()}
    run_configs(root, ["inference"], dataset_dir=f"{task}/data/images", output_dir="new")
    assert_released_results(task, stored / "new")
