"""The training of the finder for any contrast, on the demo's scan with the shipped weights' mask as its label."""

import logging

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow

from capsnet_monai.losses import ContrastFinderLoss
from capsnet_monai.networks.brain_finder import ContrastFinder
from capsnet_monai.runs.workflows import bundle_root, run_workflow
from capsnet_monai.transforms import FrameTissuesd, LoadVolumed
from capsnet_monai.transforms.brain.finding import FinderFile
from capsnet_monai.transforms.contrasts.heads import CLUSTERS, CORTEX, VENTRICLE, WHITE, paint_head
from capsnet_monai.utils.files import read_json
from tests.phantoms import write_json
from tests.whole_brains import DEMO

CONFIGS = [str(bundle_root(task) / "configs/train_finder.json") for task in ("brain", "whole-brain")]


def demo_case(demo_results):
    return {"image": str(DEMO), "label": str(demo_results / "icbm152_t1_seg.nii.gz")}


def test_it_starts_with_the_answers_of_the_finder_for_t1():
    first, finder = FinderFile(bundle_root("brain") / "models/finder.pt").finder, ContrastFinder()
    finder.start_from(first)
    view = torch.rand(1, 16, 16, 16, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(finder.symmetric(view)[:4], first.symmetric(view), atol=1e-4, rtol=1e-4)


def test_only_the_brain_votes_on_the_contrast():
    scores, target = torch.zeros(1, 8, 4, 4, 4), torch.zeros(1, 5, 4, 4, 4)
    target[:, 0, :2], target[:, 4] = 1, 2
    undecided = ContrastFinderLoss()(scores, target)
    scores[:, 5, 2:] = 30
    assert ContrastFinderLoss()(scores, target) == undecided
    scores[:, 6, :2] = 30
    assert undecided - ContrastFinderLoss()(scores, target) == pytest.approx(0.4 * np.log(4) * 32 / 33, abs=1e-4)


def test_a_made_up_head_has_its_contrasts_order_of_greys(demo_results):
    frame = FrameTissuesd(read_json(bundle_root("brain") / "configs/train_finder.json")["landmarks"])
    case = frame(LoadVolumed(["image", "label"])(demo_case(demo_results)))
    assert torch.equal(case["tissues"] >= CLUSTERS, case["label"] < 0)
    orders = {"T1": [VENTRICLE, CORTEX, WHITE], "T2": [WHITE, CORTEX, VENTRICLE], "FLAIR": [VENTRICLE, WHITE, CORTEX]}
    for contrast, order in orders.items():
        head = paint_head(case, contrast, np.random.RandomState(0)).numpy()
        assert (np.diff([np.median(head[case["tissues"] == tissue]) for tissue in order]) > 0).all()


@pytest.mark.slow
def test_training_leaves_a_finder_with_an_average_for_each_contrast(demo_results, tmp_path, caplog):
    caplog.set_level(logging.INFO, "capsnet_monai")
    data = write_json(tmp_path / "dataset.json", dict.fromkeys(["training", "validation"], (demo_case(demo_results),)))
    settings = {"dataset_dir": data, "output_dir": tmp_path, "max_steps": 2, "batch_size": 1, "learning_rate": 1e-5}
    run_workflow(ConfigWorkflow(CONFIGS, workflow_type="train", **settings))
    finder = FinderFile(tmp_path / "finder.pt", ContrastFinder).finder
    t2, flair = (finder.templates(contrast)[0][0].float() for contrast in ("T2", "FLAIR"))
    ventricles = (t2 > 1.8) & (finder.templates("T2")[0][1] > 0.99)
    assert flair[ventricles].median() < 0.8
    assert "Validation of PD" in caplog.text
