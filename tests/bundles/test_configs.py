"""Each bundle's configs agree with its shipped model and with MONAI's rules."""

import json

import pytest

from capsnet_monai import __version__
from capsnet_monai.runs.workflows import bundle_root, load_workflow
from capsnet_monai.tasks import TASKS


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if not task.is_planned])
def test_both_configs_and_the_metadata_describe_the_shipped_model(task):
    shipped = TASKS[task].model.load().read(bundle_root(task) / "models/model.json")
    train, inference = (load_workflow(task, action, {}).parser.get_parsed_content for action in ("train", "inference"))
    anew = load_workflow(task, "train", {"dataset_dir": "data"}).parser.get_parsed_content
    assert inference("model").to_dict() == shipped.to_dict()
    assert shipped.without_quality(train("model").to_dict()) == shipped.without_quality(shipped.to_dict())
    assert anew("model").to_dict() == inference("model#default").to_dict()
    assert inference("quality#configured") == inference("quality#defaults")
    assert inference("quality") == shipped.quality()
    if task != "chest":  # its defaults are those of the first release, for lone weights and stopped runs
        assert inference("model#default").to_dict() == shipped.without_quality(shipped.to_dict())
        assert inference("quality#defaults") == shipped.quality()
    metadata = json.loads((bundle_root(task) / "configs/metadata.json").read_text())
    formats = metadata["network_data_format"]
    scores, channels = formats["outputs"]["pred"], formats["post_processed_outputs"]["pred"]["channel_def"]
    assert len(scores["channel_def"]) == scores["num_channels"] == shipped.out_channels
    assert {name.replace(" ", "_"): int(value) for value, name in channels.items()} == {
        "background": 0,
        **shipped.labels,
    }
    assert metadata["version"] == metadata["required_packages_version"]["capsnet_monai"] == __version__


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("action", ["inference", "evaluate", "train"])
def test_monai_finds_every_property_that_it_requires(task, action):
    workflow = load_workflow(task, action, {})
    workflow.initialize()
    assert workflow.check_properties() == []
