"""The bundle's configs agree with each other."""

import json

import torch

from capsnet_monai.models import WholeBrainModel
from capsnet_monai.networks import ConvCapsules
from capsnet_monai.runs.workflows import bundle_root, load_workflow
from tests.whole_brains import DEMO, LABELS

ROOT = bundle_root("whole-brain")


def parsed(key, *overlays, action="train", **settings):
    return load_workflow("whole-brain", action, settings, overlays).parser.get_parsed_content(key)


def test_the_shipped_model_has_the_structures_and_the_output_of_the_metadata():
    shipped = WholeBrainModel.read(ROOT / "models/model.json")
    metadata = json.loads((ROOT / "configs/metadata.json").read_text())
    output = metadata["network_data_format"]["outputs"]["pred"]
    assert shipped.labels == LABELS
    assert output["num_channels"] == shipped.out_channels


def test_validation_sees_a_scan_as_inference_does(demo_results):
    case = {"image": str(DEMO), "label": str(demo_results / "icbm152_t1_seg.nii.gz")}
    validated = parsed("validate#preprocessing", dataset_dir=DEMO.parent)(case)["image"]
    torch.testing.assert_close(validated, parsed("preprocessing", action="inference")(case)["image"].as_tensor())


def test_the_u_net_has_the_same_table_without_routing():
    capsules, plain = (parsed("model", *overlays).architecture["arguments"]["layers"] for overlays in ([], ["unet"]))
    assert [row[:4] for row in plain] == [row[:4] for row in capsules]
    assert not any(isinstance(layer, ConvCapsules) for layer in parsed("network_def", "unet").modules())


def test_no_two_stages_of_the_recipe_see_the_same_patches():
    stages = [path.stem for path in ROOT.glob("configs/overlays/*[0-9].json")]
    assert len({parsed("seed", stage) for stage in stages}) == len(stages) > 1
