"""The bundle's configs agree with each other and with the paper."""

import json

import pytest
import torch

from capsnet_monai.data import label_values
from capsnet_monai.errors import one_line
from capsnet_monai.models import BrainModel
from capsnet_monai.runs.workflows import bundle_root, load_workflow, run_workflow
from tests.phantoms import LABELS, TINY_LAYERS, command, voxels, write_folder, write_json

ROOT = bundle_root("brain")


def parsed(key, *overlays, action="train", **settings):
    return load_workflow("brain", action, settings, overlays).parser.get_parsed_content(key)


def parameters(*overlays):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in parsed("network_def", *overlays).parameters())


def test_the_shipped_model_has_the_structures_and_the_output_of_the_metadata():
    shipped = BrainModel.read(ROOT / "models/model.json")
    metadata = json.loads((ROOT / "configs/metadata.json").read_text())
    output = metadata["network_data_format"]["outputs"]["pred"]
    assert shipped.labels == LABELS
    assert (output["num_channels"], output["spatial_shape"]) == (len(shipped.boxes[0].labels), shipped.boxes[0].size)


@pytest.mark.parametrize("action", ["inference", "evaluate", "train"])
def test_a_run_without_data_is_an_error(action, tmp_path):
    with pytest.raises(RuntimeError) as failure:
        run_workflow(load_workflow("brain", action, {"output_dir": tmp_path}))
    assert "set dataset_dir" in one_line(failure.value)


def test_validation_sees_a_scan_as_inference_does(phantom_folder):
    case = {"image": str(phantom_folder / "images/case0.nii.gz"), "label": str(phantom_folder / "labels/case0.nii.gz")}
    validated = parsed("validate#preprocessing", augmentation_margin=0)(case)["image"]
    torch.testing.assert_close(validated, parsed("preprocessing", action="inference")(case)["image"].as_tensor())


def test_the_overlays_give_networks_of_the_stated_sizes():
    assert parameters("paper") == 7_412_336
    assert parameters("paper", "paper_unet") == pytest.approx(90.3e6, rel=0.003)
    assert parameters("small_unet") == pytest.approx(parameters(), rel=0.01)


@pytest.mark.parametrize("name", LABELS)
def test_each_structure_has_a_binary_model_on_a_cube_of_64_mm(name):
    model = parsed("model", "paper", f"only_{name}")
    [box] = model.boxes
    assert (model.labels, box.labels, box.size, box.mirror) == ({name: LABELS[name]}, [name], [64] * 3, False)


def test_the_papers_rate_halves_after_ten_validations_without_gain_down_to_its_floor():
    scheduler, rates = parsed("scheduler", "paper"), []
    for _ in range(70):
        scheduler.step(0.5)
        rates.append(scheduler.optimizer.param_groups[0]["lr"])
    assert [rates[index] for index in (9, 10, 19, 20, 69)] == [0.002, 0.001, 0.001, 0.0005, 0.0001]


@pytest.mark.parametrize(
    ("overlays", "narrowing"),
    [
        (["paper", "only_left_thalamus"], {"layers": TINY_LAYERS, "stem_components": 8}),
        (["paper", "only_left_thalamus", "paper_unet"], {"features": [2] * 6}),
        (["paper", "only_left_thalamus", "small_unet"], {}),
    ],
    ids=["capsules", "paper U-Net", "small U-Net"],
)
def test_the_papers_recipe_trains_resumes_and_gives_weights_that_segment(tmp_path, scan, overlays, narrowing):
    data, run = write_folder(tmp_path / "data", 2, label_values(LABELS, "freesurfer")), tmp_path / "run"
    smaller = write_json(tmp_path / "smaller.json", {"+architecture#arguments": narrowing, "spacing": 4})
    arguments = [part for overlay in (*overlays, smaller) for part in ("--overlay", overlay)]
    for steps in (1, 2):
        assert command("train", "brain", "--data", data, "--out", run, "--max-steps", steps, *arguments) == 0
    stored = torch.load(run / "checkpoint.pt")
    assert (stored["step"], stored["scheduler"]["last_epoch"]) == (2, 2)
    assert stored["scheduler"]["best"] == stored["metrics"]["best"]
    assert command("brain", scan, "--out", tmp_path / "out", "--weights", run / "model.pt") == 0
    assert set(voxels(tmp_path / "out/scan_seg.nii.gz").flat) <= {0, 2}
