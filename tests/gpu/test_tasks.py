"""Every task trains, resumes and segments on a GPU as it does on the CPU."""

from contextlib import nullcontext
from unittest import mock

import pytest
import torch

from capsnet_monai.runs.workflows import bundle_root
from tests import phantoms, radiographs
from tests.own_data import train_custom, write_discs
from tests.phantoms import command, voxels, write_json
from tests.radiographs import pixels
from tests.whole_brains import DEMO

# Adam would turn the rounding of a tiny gradient into a whole step.
PROPORTIONAL_STEPS = {"learning_rate": 1e-3, "optimizer#eps": 1}


def spy_on_launches():
    from capsnet_monai.kernels.triton.launching import Launch

    return mock.patch.object(Launch, "run", autospec=True, side_effect=Launch.run)


class Task:
    def __init__(self, segmenting, data, images, weights, train, read, settings):
        self.segmenting, self.data, self.images, self.weights = segmenting, data, images, weights
        self.train, self.read, self.settings = train, read, settings
        self.on_the_cpu = None

    def results(self, folder, *flags):
        """What four steps add to the weights, if the run stops after two, and a mask from the first weights."""
        for steps in 2, 4:
            assert self.train(self.data, folder / "run", steps, "--weights", self.weights, *flags, **self.settings) == 0
        start, end = torch.load(self.weights, "cpu"), torch.load(folder / "run/checkpoint.pt", "cpu")["network"]
        assert command(self.segmenting, self.images, "--out", folder / "out", "--weights", self.weights, *flags) == 0
        mask = self.read(min((folder / "out").glob("*_seg.*[gz]")))
        return torch.cat([(end[key] - start[key]).flatten() for key in start]), mask


@pytest.fixture(scope="module")
def brain(phantom_folder, tiny_weights):
    images = phantom_folder / "images"
    return Task("brain", phantom_folder, images, tiny_weights, phantoms.train, voxels, PROPORTIONAL_STEPS)


@pytest.fixture(scope="module")
def chest(radiograph_folder, tiny_chest_weights):
    images, train = radiograph_folder / "images", radiographs.train_chest
    return Task("chest", radiograph_folder, images, tiny_chest_weights, train, pixels, PROPORTIONAL_STEPS)


@pytest.fixture(scope="module")
def whole_brain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole_brain")
    assert command("whole-brain", DEMO, "--out", folder, "--device=cpu") == 0
    case = {"image": str(DEMO), "label": str(next(folder.glob("*_seg.nii.gz")))}

    def train(data, run, steps, *flags, **settings):
        overlay = "--overlay", write_json(folder / "overlay.json", settings)
        return command("train", "whole-brain", "--data", data, "--out", run, "--max-steps", steps, *overlay, *flags)

    data, weights = (
        write_json(folder / "dataset.json", {"training": [case]}),
        bundle_root("whole-brain") / "models/model.pt",
    )
    return Task("whole-brain", data, DEMO, weights, train, voxels, {"cache_dir": str(folder / "cache")})


@pytest.fixture(scope="module")
def custom(tmp_path_factory):
    folder = tmp_path_factory.mktemp("custom")
    data = write_discs(folder / "data")
    assert train_custom(data, folder / "run", 60) == 0
    return Task("segment", data, data / "images", folder / "run/model.pt", train_custom, pixels, {})


FLAGS = ["", "--triton", "--bfloat16", "--bfloat16 --triton", "--compile"]
TASKS = {"brain": FLAGS, "chest": FLAGS, "whole_brain": FLAGS[:2], "custom": FLAGS[:2]}


@pytest.mark.parametrize(
    ("name", "flags"),
    # One process takes each task, so that the CPU's results are computed once.
    [pytest.param(name, flags, marks=pytest.mark.xdist_group(name)) for name in TASKS for flags in TASKS[name]],
)
def test_a_task_trains_resumes_and_segments_as_on_the_cpu(name, flags, device, request, tmp_path_factory, capsys):
    task = request.getfixturevalue(name)
    if task.on_the_cpu is None:
        task.on_the_cpu = task.results(tmp_path_factory.mktemp("cpu"), "--device=cpu")
        capsys.readouterr()
    with spy_on_launches() if device != "cpu" else nullcontext() as launches:
        steps, mask = task.results(tmp_path_factory.mktemp("gpu"), f"--device={device}", *flags.split())
    assert device == "cpu" or launches.called == ("--triton" in flags)
    assert "Resuming from step 2" in capsys.readouterr().out
    expected_steps, expected_mask = task.on_the_cpu
    assert torch.cosine_similarity(steps, expected_steps, 0) > 0.9
    assert (mask == expected_mask)[(mask > 0) | (expected_mask > 0)].mean() > 0.96
