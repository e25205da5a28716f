import re

import pytest
from monai.bundle import ConfigWorkflow

from capsnet_monai.data import label_values
from capsnet_monai.errors import InputError, one_line
from capsnet_monai.runs.setting_types import misfits
from capsnet_monai.runs.workflows import load_workflow
from capsnet_monai.segmenter import Segmenter
from capsnet_monai.tasks import TASKS, bundle_root
from tests.phantoms import command, train, write_json


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ({"learning_rate": "0.001"}, 'learning_rate should be a number, without quotes, but is "0.001"'),
        ({"optimizer": {"_target_": "torch.optim.SGD", "lr": "0.01"}}, "optimizer#lr should be a number"),
        ({"intensity_augmentation": [{"_target_": "RandFlipd", "prob": "1"}]}, "intensity_augmentation#0#prob should"),
        ({"seed": "1"}, "seed should be a whole number"),
        ({"bfloat16": "false"}, "bfloat16 should be true or false"),
        ({"patch_size": [32, "32", 32]}, "patch_size#1 should be a whole number"),
        ({"patch_size": "32"}, "patch_size should be a list"),
        ({"intensity_augmentation#0#prob": "0.5"}, "intensity_augmentation#0#prob should be a number"),
        ({"+intensity_augmentation#4": {"mean": "0.1"}}, "intensity_augmentation#4#mean should be a number"),
        ({"architecture::arguments::balanced": "no"}, "architecture#arguments#balanced should be true or false"),
        ({"architecture#arguments#fused": "false"}, "architecture#arguments#fused should be true or false"),
        ({"architecture": {"name": "SegCaps", "arguments": {"fused": "no"}}}, "architecture#arguments#fused should"),
        ({"optimizer#betas": ["0.9", "0.99"]}, "optimizer#betas#0 should be a number"),
    ],
)
def test_text_in_the_place_of_a_number_is_refused_with_its_setting(tmp_path, overlay, message):
    with pytest.raises(InputError, match=re.escape(f"mine.json: {message}")):
        load_workflow("brain", "train", {}, [write_json(tmp_path / "mine.json", overlay)])


@pytest.mark.parametrize(
    ("setting", "value"),
    [("learning_rate", [0.001]), ("seed", None), ("batch_size", 1.5), ("total_steps", "2"), ("loss", "DiceLoss")],
)
def test_another_type_that_ends_the_run_is_named(phantom_folder, tmp_path, capsys, setting, value):
    assert train(phantom_folder, tmp_path / "run", 1, **{setting: value}) == 1
    assert f"{setting} " in capsys.readouterr().err


def test_expressions_and_other_types_that_work_are_left_alone(phantom_folder, tmp_path):
    settings = {"learning_rate": "$1 / 100", "n4": 0, "spatial_augmentation#1#rotate_range": 0.1}
    assert train(phantom_folder, tmp_path / "run", 1, **settings) == 0


def test_a_value_in_the_place_of_a_component_is_no_suspect():
    assert list(misfits(load_workflow("brain", "train", {}).parser, "device", "cpu")) == []


def test_a_type_that_fails_each_case_is_named(radiograph_folder, tiny_chest_weights, tmp_path, capsys):
    flags = "--weights", tiny_chest_weights, "--overlay", write_json(tmp_path / "mine.json", {"plausible_ratio": 0.5})
    assert command("evaluate", "chest", "--data", radiograph_folder, "--out", tmp_path, *flags) == 1
    assert "mine.json: plausible_ratio should be a list, but is 0.5" in capsys.readouterr().err


def test_a_table_of_label_values_and_a_segmenter_refuse_text():
    with pytest.raises(InputError, match="label_preset#heart should be a whole number"):
        label_values({"heart": 1}, {"heart": "3"})
    with pytest.raises(InputError, match="n4 should be true or false"):
        Segmenter("brain", n4="false")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("action", ["train", "inference"])
def test_monais_own_runner_refuses_text_for_any_plain_number(task, action):
    config = str(bundle_root(task) / f"configs/{action}.json")
    workflow = ConfigWorkflow(config, workflow_type="train", bfloat16="false")
    numbers = {name for name, value in workflow.parser.get().items() if isinstance(value, int | float)}
    assert numbers <= workflow.parser["type_check"].keys()
    with pytest.raises(RuntimeError) as raised:
        workflow.initialize()
    assert one_line(raised.value).startswith(
        'bfloat16 should be a number, true or false, without quotes, but is "false"'
    )
