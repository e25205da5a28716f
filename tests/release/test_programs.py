"""Programs and configs that were written against the release keep working."""

import json
from pydoc import locate

import pytest
from capsnet_monai.flags import build_parser
from capsnet_monai.workflows import bundle_root, load_workflow
from monai.bundle import ConfigParser

from capsnet_monai.tasks import Deferred
from tests.release.surface import RELEASE, describe, flags, import_name

NAMES = json.loads((RELEASE / "names.json").read_text())
MODULES = sorted({path.rpartition(".")[0] for path in NAMES})
COPIES = {"brain": RELEASE / "label_app/brain_mri_capsnet", "chest": RELEASE / "label_app/chest_xray_matwo"}
# Only a MONAI Label app has multi_gpu_train.json.
CONFIGS = [
    (task, path.name)
    for task, copy in COPIES.items()
    for path in sorted(copy.glob("configs/*.json"))
    if path.stem not in ("metadata", "multi_gpu_train")
]
OVERLAYS = [(task, path.stem) for task, copy in COPIES.items() for path in sorted(copy.glob("configs/overlays/*"))]


def accepts_the_same_calls(now, released):
    """A new parameter goes last and is optional, and an old one may gain a default."""
    same = all(new == old or new.startswith(f"{old}=") for new, old in zip(now, released, strict=False))
    added = now[len(released) :]
    return same and len(now) >= len(released) and all("=" in new or new.startswith("*") for new in added)


@pytest.mark.parametrize(
    ("now", "accepted"),
    [
        (["a=0", "b=1", "c=2", "**more"], True),
        (["a", "b=1", "c"], False),
        (["a", "c=2", "b=1"], False),
        (["a", "b=12"], False),
        (["a", ":b=1"], False),
        (["a"], False),
    ],
)
def test_the_rule_for_parameters(now, accepted):
    assert accepts_the_same_calls(now, ["a", "b=1"]) is accepted


@pytest.mark.parametrize("module", MODULES)
def test_each_public_name_imports_and_takes_its_parameters(module):
    everything = {}
    exec(f"from {module} import *", everything)
    for path in (path for path in NAMES if path.rpartition(".")[0] == module):
        value = import_name(path)
        assert everything[path.rpartition(".")[2]] is value
        assert locate(path) is value  # as a config's _target_ is found
        now = describe(value)
        for member, released in NAMES[path].items():
            assert accepts_the_same_calls(now[member], released), f"{path}.{member}"


def test_each_flag_keeps_its_meaning():
    now = flags(build_parser())
    for flag, released in json.loads((RELEASE / "flags.json").read_text()).items():
        assert set(released.pop("choices") or ()) <= set(now[flag].pop("choices") or ()), flag
        assert now[flag] == released, flag


def ids_in(config):
    """Each id at any depth, as in preprocessing::transforms::0::keys, with its value."""
    items = config.items() if isinstance(config, dict) else enumerate(config) if isinstance(config, list) else ()
    for key, value in items:
        if key != "_desc_":
            yield str(key), value
            yield from ((f"{key}::{below}", inner) for below, inner in ids_in(value))


@pytest.mark.parametrize(("task", "name"), CONFIGS)
def test_each_config_id_can_still_be_set_and_names_the_same_component(task, name):
    released, now = (
        dict(ids_in(ConfigParser.load_config_file(root / "configs" / name)))
        for root in (COPIES[task], bundle_root(task))
    )
    assert released.keys() - now.keys() == set()
    for key, target in released.items():
        if key.endswith("_target_") and target.startswith("capsnet_monai."):
            component = locate(now[key])
            assert (component.load() if isinstance(component, Deferred) else component) is locate(target), key


@pytest.mark.parametrize(("task", "name"), OVERLAYS)
def test_each_overlay_gives_the_same_model_and_loss_by_its_name_and_from_a_users_copy(task, name):
    shipped, copied = (
        load_workflow(task, "train", {}, [overlay]).parser.get_parsed_content
        for overlay in (name, str(COPIES[task] / f"configs/overlays/{name}.json"))
    )
    assert shipped("model").to_dict() == copied("model").to_dict()
    assert type(shipped("loss")) is type(copied("loss"))
