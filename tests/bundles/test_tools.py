"""`python -m monai.bundle run` trains and evaluates, away from the bundle. test_shipped_weights.py has inference."""

import subprocess

import pytest
import torch

from capsnet_monai.runs.workflows import bundle_root
from tests import phantoms, radiographs
from tests.phantoms import command, read_rows, write_json


def run_configs(task, files, *arguments, cwd):
    options = "--bundle_root", bundle_root(task), "--config_file", str([str(file) for file in files])
    subprocess.run(["python", "-m", "monai.bundle", "run", *options, *arguments], cwd=cwd, check=True)


@pytest.mark.slow
@pytest.mark.usefixtures("warm_start")
@pytest.mark.parametrize("task", ["brain", "chest"])
def test_training_and_evaluating_from_another_folder_give_the_commands_results(task, tmp_path):
    write, tiny = {
        "brain": (phantoms.write_folder, phantoms.TINY_TRAINING),
        "chest": (radiographs.write_radiographs, radiographs.TINY_TRAINING),
    }[task]
    data, configs = write(tmp_path / "data", 2), bundle_root(task) / "configs"
    overlay = write_json(tmp_path / "tiny.json", {**tiny, "max_steps": 3})

    training = "--dataset_dir", "data", "--output_dir", "run"
    run_configs(task, [configs / "train.json", "tiny.json"], *training, cwd=tmp_path)
    assert command("train", task, "--data", data, "--out", tmp_path / "expected_run", "--overlay", overlay) == 0
    torch.testing.assert_close(torch.load(tmp_path / "run/model.pt"), torch.load(tmp_path / "expected_run/model.pt"))

    scoring = "--dataset_dir", "data", "--output_dir", "scores", "--weights", "run/model.pt"
    run_configs(task, [configs / "inference.json", configs / "evaluate.json"], *scoring, cwd=tmp_path)
    weights = tmp_path / "run/model.pt"
    assert command("evaluate", task, "--data", data, "--out", tmp_path / "expected", "--weights", weights) == 0
    rows = read_rows(tmp_path / "scores/summary.csv")
    assert rows == read_rows(tmp_path / "expected/summary.csv")
    assert any(row["metric"] == "dice" and float(row["mean"]) > 0 for row in rows)
