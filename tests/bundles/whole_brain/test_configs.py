"""The bundle's configs agree with each other and with MONAI's rules."""

import json

import pytest
import torch

from capsnet_monai import __version__
from capsnet_monai.models import WholeBrainModel
from capsnet_monai.networks import ConvCapsules
from capsnet_monai.runs.workflows import bundle_root, load_workflow
from tests.whole_brains import DEMO, LABELS

ROOT = bundle_root("whole-brain")


def parsed(key, *overlays, action="train", **settings):
    return load_workflow("whole-brain", action, settings, overlays).parser.get_parsed_content(key)


def test_both_configs_and_the_metadata_describe_the_shipped_model():
    shipped = WholeBrainModel.read(ROOT / "models/model.json")
    described = shipped.without_quality(shipped.to_dict())
    assert parsed("model").to_dict() == parsed("model#default", action="inference").to_dict() == described
    assert parsed("quality#configured", action="inference") == shipped.quality()
    assert parsed("quality#defaults", action="inference") == shipped.quality()
    metadata = json.loads((ROOT / "configs/metadata.json").read_text())
    output = metadata["network_data_format"]["outputs"]["pred"]
    names = {name.replace(" ", "_"): int(value) for value, name in output["channel_def"].items()}
    assert names == {"background": 0, **LABELS}
    assert shipped.labels == LABELS
    assert output["num_channels"] == shipped.out_channels
    assert metadata["version"] == metadata["required_packages_version"]["capsnet_monai"] == __version__


@pytest.mark.parametrize("action", ["inference", "evaluate", "train"])
def test_monai_finds_every_property_that_it_requires(action):
    workflow = load_workflow("whole-brain", action, {})
    workflow.initialize()
    assert workflow.check_properties() == []


def test_validation_sees_a_scan_as_inference_does(demo_results):
    case = {"image": str(DEMO), "label": str(demo_results / "icbm152_t1_seg.nii.gz")}
    validated = parsed("validate#preprocessing", dataset_dir=DEMO.parent)(case)["image"]
    torch.testing.assert_close(validated, parsed("preprocessing", action="inference")(case)["image"].as_tensor())


def test_the_u_net_has_the_same_table_without_routing():
    capsules, plain = (parsed("model", *overlays).architecture["arguments"]["layers"] for overlays in ([], ["unet"]))
    assert [row[:4] for row in plain] == [row[:4] for row in capsules]
    assert not any(isinstance(layer, ConvCapsules) for layer in parsed("network_def", "unet").modules())


def test_no_two_stages_of_the_recipe_see_the_same_patches():
    stages = [path.stem for path in ROOT.glob("configs/overlays/stage*.json")]
    assert len({parsed("seed", stage) for stage in stages}) == len(stages) > 1
