import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from capsnet_monai.data import find_labelled_cases
from capsnet_monai.studies.pages import BLOCK
from capsnet_monai.studies.plans import Plan
from capsnet_monai.studies.results import result_path
from capsnet_monai.studies.running import Trial
from tests.phantoms import command, dice

ROOT = Path(__file__).parents[2]
PAPERS, RESULTS, PAGE = ROOT / "studies/papers.json", ROOT / "studies/results", ROOT / "docs/results.md"
PLAN = Plan.read(PAPERS)
SEEDS = [(name, seed) for name, run in PLAN.runs.items() for seed in run.seeds]


def test_the_page_and_its_tables_are_what_the_committed_runs_give(tmp_path):
    shutil.copytree(RESULTS / "runs", tmp_path / "runs")
    shutil.copy(RESULTS / "sizes.md", tmp_path)
    text = PAGE.read_text("utf-8")
    (page := tmp_path / "page.txt").write_text(BLOCK.sub(r"\1\3", text), "utf-8")
    assert command("study", PAPERS, "--out", tmp_path, "--page", page) == 0
    assert page.read_text("utf-8") == text
    for name in PLAN.comparisons:
        for table in f"{name}.md", f"{name}.curves.md":
            assert (tmp_path / table).read_text("utf-8") == (RESULTS / table).read_text("utf-8")
        assert (tmp_path / f"{name}.png").is_file()


def test_no_committed_run_is_left_out_of_the_plan():
    assert set((RESULTS / "runs").iterdir()) == {result_path(RESULTS, name, seed) for name, seed in SEEDS}


def test_each_committed_run_was_made_by_the_plan_as_it_stands(real_data, tmp_path):
    settings = {
        "brain": {"dataset_dir": real_data / "brain/miccai2012", "label_preset": "neuromorphometrics"},
        "chest": {"dataset_dir": real_data / "chest/wingspan"},
    }
    trials = [Trial(PLAN, name, seed, settings[PLAN.runs[name].task], RESULTS, tmp_path) for name, seed in SEEDS]
    assert [trial.title for trial in trials if not trial.is_done()] == []


def test_the_page_has_the_dice_of_one_mask_for_all_radiographs(real_data):
    training, test = (
        np.stack(
            [Image.open(case["label"]) for case in find_labelled_cases(real_data / "chest/wingspan", "chest", part)]
        )
        for part in ("training", "test")
    )
    masks = {value: (training == value).mean(0) > 0.5 for value in (1, 2, 3)}
    scores = [100 * np.mean([dice(mask, label == value) for label in test]) for value, mask in masks.items()]
    assert "scores {:.0f}, {:.0f} and {:.0f}".format(*scores) in PAGE.read_text("utf-8")
