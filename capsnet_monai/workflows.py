"""Run a bundle's configs with a user's paths and overlays."""

import difflib
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser, ConfigWorkflow
from monai.bundle.utils import merge_kv

from capsnet_monai.errors import InputError, one_line
from capsnet_monai.files import read_json
from capsnet_monai.models import BrainModel, ChestModel, ModelDescription, find_description

BUNDLES = {"brain": "brain_mri_capsnet", "chest": "chest_xray_matwo"}
MODELS: dict[str, type[ModelDescription]] = {"brain": BrainModel, "chest": ChestModel}


def bundle_root(task: str) -> Path:
    """The task's bundle: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return (package if (package / "bundles").is_dir() else package.parent) / "bundles" / BUNDLES[task]


def load_workflow(task: str, action: str, settings: Mapping[str, Any], overlays: Sequence[str] = ()) -> ConfigWorkflow:
    """The workflow of ``"inference"``, ``"evaluate"`` or ``"train"``, ready to initialise.

    Args:
        settings: values for the config's ids, applied last; None keeps the config's own. Give paths as ``Path``,
            which the parser leaves alone: it would evaluate a string that begins with "$", "@" or "%".
        overlays: JSON files or, for training, names of the bundle's overlays, applied in order.
    """
    configs = bundle_root(task) / "configs"
    names = ["inference", "evaluate"] if action == "evaluate" else [action]
    files = [str(configs / f"{name}.json") for name in names]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*optional_packages_version")  # the metadata keeps it for older tools
        workflow = ConfigWorkflow(files, workflow_type="train" if action == "train" else "infer")
    given = {key: value for key, value in settings.items() if value is not None}
    if action == "train" and "weights" in given and (description := find_description(given["weights"])):
        workflow.parser.update(MODELS[task].read(description).settings())
    shipped = {path.stem: path for path in sorted(configs.glob("overlays/*.json"))} if action == "train" else {}
    for overlay in overlays:
        _apply_overlay(workflow.parser, _find_overlay(overlay, shipped))
    if "device" in given:
        given["device"] = _usable_device(given["device"])
    workflow.parser.update({"bundle_root": configs.parent, **given})
    return workflow


def run_workflow(workflow: ConfigWorkflow) -> None:
    workflow.initialize()
    try:
        workflow.run()
    finally:
        workflow.finalize()


def _find_overlay(name: str, shipped: Mapping[str, Path]) -> Path:
    if name not in shipped and not Path(name).is_file():
        raise InputError(f"{name}: no such overlay; give {', '.join(['a JSON file', *shipped])}")
    return shipped.get(name, Path(name))


def _apply_overlay(parser: ConfigParser, path: Path) -> None:
    overlay = read_json(path)
    if not isinstance(overlay, dict):
        raise InputError(f"{path}: an overlay is a JSON object of ids and their values")
    known = list(parser.get())
    # MONAI accepts any new id, so a mistyped one would change nothing. A new id is fine if the overlay uses it.
    used = re.findall(r"[@%](\w+)", json.dumps(overlay))
    for key, value in overlay.items():
        top = re.split("#|::", key.lstrip("+"))[0]
        if top not in known + used and not top.startswith("_"):
            guess = "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(top, known, 1))
            raise InputError(f"{path}: the config has no id {top}{guess}")
        try:
            merge_kv(parser, key, value)
        except (LookupError, ValueError) as error:
            raise InputError(f"{path}: {key} cannot be set ({one_line(error)})") from None


def _usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"the device {name} cannot be used ({one_line(error)})") from None
