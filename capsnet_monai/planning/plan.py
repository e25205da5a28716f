"""Fill in what the user has not set of a :class:`CustomModel`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from capsnet_monai.data.declarations import Declarations, as_words, read_declarations
from capsnet_monai.errors import InputError
from capsnet_monai.models.custom import (
    ALWAYS,
    NEVER,
    SOMETIMES,
    Z_SCORE,
    CustomModel,
    checked_patch,
    checked_side,
    checked_spacing,
    grid_shape,
)
from capsnet_monai.models.description import describe_weights
from capsnet_monai.models.unplanned import example_model
from capsnet_monai.models.weights import read_tensors
from capsnet_monai.planning.budget import Budget, find_budget
from capsnet_monai.planning.geometry import plan_layers, plan_patch, plan_spacing
from capsnet_monai.planning.intensities import names_ct, window_for
from capsnet_monai.planning.shapes import axes_to_mirror, thinnest
from capsnet_monai.planning.survey import Case, Sample, Survey, find_loader
from capsnet_monai.transforms.custom.loading import LoadChannelsd
from capsnet_monai.utils.files import as_path

# What a training that starts from weights keeps of their plan. The rest follows its own data.
KEPT_FROM_WEIGHTS = tuple(key for key in CustomModel.keys if key not in ("labels", "mirror_axes"))


def plan_model(
    settings: Mapping[str, Any],
    cases: Sequence[Case] = (),
    source: str | Path | None = None,
    label_preset: Mapping[str, int] | None = None,
    check_labels: bool = True,
    device: torch.device | str = "cpu",
    memory_gb: float | None = None,
    routing_iterations: int = 3,
    weights: str | Path | None = None,
    run: str | Path | None = None,
) -> CustomModel:
    """The model with those of the ``settings`` that are not None, and the others planned from the ``cases``.

    Args:
        cases: for training and validation, so that all folds get one plan. They may lack a ``label``.
        source: the data set, whose dataset.json may name the labels and the channels.
        label_preset: the structures to learn, and their values in the label files.
        routing_iterations: of the planned network's capsules. With 0 it is a plain U-Net.
        weights: that the training starts from.
        run: its folder. A checkpoint there keeps the plan that it began with, on any machine.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    if begun := _plan_of_run(run):
        return _described(begun, given)
    if given.keys() >= set(CustomModel.keys) - {"picture_side"} and not cases:  # as in MONAI Label
        return _described({}, given)
    if not cases:
        return example_model()
    declared, start = read_declarations(source), describe_weights(weights, CustomModel) if weights else None
    plan = _merged({key: start.settings()[key] for key in KEPT_FROM_WEIGHTS} if start else {}, given)
    loader = _loader_for(plan, cases, declared)
    chosen = label_preset or plan.get("labels")
    if not isinstance(file_values := chosen or declared.labels, Mapping):
        raise InputError(f"the labels are a table of names and values, such as liver=1,tumour=2, got {chosen!r}")
    allowed = [*declared.labels.values(), declared.ignore_value or 0] if declared.labels and not chosen else None
    samples = Survey(loader, file_values, allowed, declared.channel_names, check_labels)(cases)
    if source is not None:  # in MONAI Label, the labels are still to come
        _require_structures(file_values, samples, source)
    plan.setdefault("labels", dict(file_values) or _found_labels(samples, start.labels if start else {}))
    plan = _channels(loader, samples, declared) | plan
    plan.setdefault("intensities", _intensities(plan["channel_names"], samples, declared))
    shapes, dims = [sample.shapes for sample in samples if sample.shapes], loader.spatial_dims
    plan.setdefault("mirror_axes", axes_to_mirror(shapes, plan["labels"], dims))
    budget = find_budget(dims, len(plan["labels"]) + 1, device, memory_gb)
    plan |= _geometry(plan, samples, thinnest(shapes) if shapes else None, budget)
    architecture = plan.get("architecture", {"name": "CapsUNet", "arguments": {}})
    arguments = {"spatial_dims": dims, **architecture.get("arguments", {})}
    if architecture["name"] == "CapsUNet" and "layers" not in arguments:
        arguments["layers"] = plan_layers(plan["patch_size"], plan["spacing"], budget.features, routing_iterations)
    return _described({}, plan | {"architecture": {"name": architecture["name"], "arguments": arguments}})


def _plan_of_run(run: str | Path | None) -> dict[str, Any]:
    stored = read_tensors(path) if run is not None and (path := as_path(run) / "checkpoint.pt").is_file() else None
    model = stored.get("model") if isinstance(stored, dict) else None
    return model if isinstance(model, dict) and model.keys() >= set(CustomModel.keys) else {}


def _merged(planned: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the same network are merged one by one. The config's own network has none, and says nothing."""
    plan = {**planned, **given}
    if "architecture" in planned and "architecture" in given:
        old, new = planned["architecture"], given["architecture"]
        if not new.get("arguments") or new["name"] == old["name"]:
            plan["architecture"] = {**old, "arguments": {**old["arguments"], **new.get("arguments", {})}}
        else:
            plan["architecture"] = {**new, "arguments": {"spatial_dims": len(planned["spacing"]), **new["arguments"]}}
    return plan


def _described(planned: Mapping[str, Any], given: Mapping[str, Any]) -> CustomModel:
    plan: dict[str, Any] = {"picture_side": None, **_merged(planned, given)}
    sizes = {"in_channels": len(plan["channel_names"]), "out_channels": len(plan["labels"]) + 1}
    plan["architecture"] = {**plan["architecture"], "arguments": {**plan["architecture"]["arguments"], **sizes}}
    return CustomModel.from_stored(plan)


def _loader_for(plan: Mapping[str, Any], cases: Sequence[Case], declared: Declarations) -> LoadChannelsd:
    dims = plan.get("architecture", {}).get("arguments", {}).get("spatial_dims")
    if dims and plan.keys() >= {"channel_names", "colour"}:
        return LoadChannelsd(dims, plan["channel_names"], plan["colour"])
    return find_loader(cases, plan.get("channel_names") or declared.channel_names)


def _require_structures(file_values: Mapping[str, int], samples: Sequence[Sample], source: object) -> None:
    found = {number for sample in samples for number in sample.shapes or ()}
    if absent := [
        f"{name} (value {value})" for n, (name, value) in enumerate(file_values.items(), 1) if n not in found
    ]:
        raise InputError(f"{source}: no label file has {', '.join(absent)}. Choose the structures with --labels")
    if not found:
        raise InputError(f"{source}: all label files are empty")


def _found_labels(samples: Sequence[Sample], known: Mapping[str, int]) -> dict[str, int]:
    """A structure for each value in the files, under the name that the starting weights have for it."""
    names = {value: name for name, value in known.items()}
    return as_words({value: names.get(value, "") for sample in samples for value in sample.shapes or ()}, "label")


def _channels(loader: LoadChannelsd, samples: Sequence[Sample], declared: Declarations) -> dict[str, Any]:
    coloured = [sample.has_colour for sample in samples]
    if loader.colour != NEVER and not any(coloured):
        return {
            "channel_names": declared.channel_names if len(declared.channel_names) == 1 else ["grey"],
            "colour": NEVER,
        }
    colour = ALWAYS if all(coloured) else SOMETIMES if any(coloured) else NEVER
    return {"channel_names": loader.channel_names, "colour": colour}


def _intensities(names: Sequence[str], samples: Sequence[Sample], declared: Declarations) -> list[Any]:
    """A channel is a CT if the data set names it so, or if most of its images have air at about -1000."""
    scalings: list[Any] = []
    for number in range(len(names)):
        is_named = any(map(names_ct, declared.channel_names[number : number + 1]))
        is_ct = is_named or np.mean([sample.has_air[number] for sample in samples]) > 0.5
        ranges = [sample.ranges[number] for sample in samples if number in sample.ranges]
        scalings.append(window_for(ranges) if is_ct else Z_SCORE)
    return scalings


def _geometry(
    plan: Mapping[str, Any], samples: Sequence[Sample], thickness: float | None, budget: Budget
) -> dict[str, Any]:
    """The ``spacing``, the ``picture_side`` and the ``patch_size``."""
    own = np.median([sample.spacing for sample in samples], 0)
    lengths, dims = [sample.spacing * sample.size for sample in samples], len(own)
    sides, side = np.median(lengths, 0), checked_side(plan.get("picture_side"), dims)
    patch = checked_patch(plan["patch_size"], dims) if "patch_size" in plan else None
    room = int(np.prod(patch)) if patch else budget.patch
    if "spacing" in plan or side:
        spacing = checked_spacing(plan.get("spacing", 1), dims)
    else:
        spacing = [float(f"{step:.3g}") for step in plan_spacing(own, sides, thickness, room)]
        # Pictures of a large structure show all of it, at whatever size they were taken.
        if dims == 2 and spacing[0] > 1 and np.prod(sides / spacing) <= 1.01 * room and "picture_side" not in plan:
            side, spacing = 8 * round(sides.max() / spacing[0] / 8), [1, 1]
    # A patch that holds most images whole spares them the windows.
    shape = np.percentile([grid_shape(one.tolist(), spacing, side) for one in lengths], 75, 0, method="higher")
    patch = patch or plan_patch(shape.tolist(), spacing, round(room * (1.25 if side else 1)))
    return {"spacing": spacing, "picture_side": side, "patch_size": patch}
