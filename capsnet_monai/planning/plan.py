"""Fill in what the user has not set of a :class:`CustomModel`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from capsnet_monai.data.declarations import Declarations, read_declarations, require_channel_order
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
from capsnet_monai.planning.intensities import window_for
from capsnet_monai.planning.shapes import axes_to_mirror, thinnest
from capsnet_monai.planning.structures import as_mask_values, found_structures, named_structures, require_structures
from capsnet_monai.planning.survey import Case, Sample, Survey, find_loader
from capsnet_monai.transforms.custom.loading import LoadChannelsd
from capsnet_monai.utils.files import as_path

# What a training that starts from weights keeps of their plan. The rest follows its own data.
KEPT_FROM_WEIGHTS = tuple(key for key in CustomModel.keys if key not in ("labels", "mirror_axes"))
ITERATIONS = 3
# Pictures differ in their proportions, and a patch may be this much larger to hold most of them.
WHOLE_PICTURE_SLACK = 1.25
# MONAI's networks halve a patch up to four times without rounding, and normalise over what is left of it.
MONAIS_MULTIPLE = 16


def plan_model(
    settings: Mapping[str, Any],
    cases: Sequence[Case] = (),
    source: str | Path | None = None,
    label_preset: Mapping[str, int] | None = None,
    check_labels: bool = True,
    device: torch.device | str = "cpu",
    memory_gb: float | None = None,
    routing_iterations: int | None = None,
    weights: str | Path | None = None,
    run: str | Path | None = None,
) -> CustomModel:
    """The model with those of the ``settings`` that are not None, and the others planned from the ``cases``.

    Args:
        cases: for training and validation, so that all folds get one plan. They may lack a ``label``.
        source: the data set, whose dataset.json may name the labels and the channels.
        label_preset: the structures to learn, and their values in the label files.
        routing_iterations: of the capsules, in the place of the plan's. With 0 it is a plain U-Net.
        weights: that the training starts from.
        run: its folder. A checkpoint there keeps the plan that it began with, on any machine.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    if begun := _plan_of_run(run):
        if isinstance(label_preset, Mapping) and label_preset.keys() != begun["labels"].keys():
            given.setdefault("labels", as_mask_values(label_preset))  # so that resuming says what differs
        return _described(_merged(begun, given), routing_iterations)
    if not cases:  # as in MONAI Label, whose configs have a whole plan
        is_whole = given.keys() >= set(CustomModel.keys) - {"picture_side"}
        return _described(given, routing_iterations) if is_whole else example_model()
    declared, start = read_declarations(source), describe_weights(weights, CustomModel) if weights else None
    plan = _merged({key: start.settings()[key] for key in KEPT_FROM_WEIGHTS} if start else {}, given)
    require_channel_order(source, plan.get("channel_names", ()))
    loader = _loader_for(plan, cases, declared)
    file_values = named_structures(plan.get("labels"), label_preset, declared, cases)
    takes_all = declared.labels and not label_preset and "labels" not in plan
    allowed = [*declared.labels.values(), declared.ignore_value or 0] if takes_all else None
    samples = Survey(loader, file_values, allowed, declared.channel_names, check_labels)(cases)
    if source is not None:  # in MONAI Label, the labels are still to come
        require_structures(file_values, samples, source)
    plan.setdefault("labels", as_mask_values(file_values) or found_structures(samples, start.labels if start else {}))
    plan = _channels(loader, samples, declared) | plan
    plan.setdefault("intensities", [_scaling(number, samples) for number in range(len(plan["channel_names"]))])
    shapes, dims = [sample.shapes for sample in samples if sample.shapes], loader.spatial_dims
    plan.setdefault("mirror_axes", axes_to_mirror(shapes, plan["labels"], dims))
    budget = find_budget(dims, len(plan["labels"]) + 1, device, memory_gb)
    architecture = plan.get("architecture", {"name": "CapsUNet"})
    arguments, takes_any_size = (
        {"spatial_dims": dims, **architecture.get("arguments", {})},
        architecture["name"] == "CapsUNet",
    )
    plan = plan | _geometry(plan, samples, thinnest(shapes) if shapes else None, budget, takes_any_size)
    if takes_any_size and "layers" not in arguments:
        arguments["layers"] = plan_layers(plan["patch_size"], plan["spacing"], budget.features, ITERATIONS)
    return _described(
        plan | {"architecture": {"name": architecture["name"], "arguments": arguments}}, routing_iterations
    )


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


def _described(plan: Mapping[str, Any], routing_iterations: int | None) -> CustomModel:
    sizes = {"in_channels": len(plan["channel_names"]), "out_channels": len(plan["labels"]) + 1}
    arguments = {**plan["architecture"]["arguments"], **sizes}
    if routing_iterations is not None and isinstance(rows := arguments.get("layers"), list):
        arguments["layers"] = [[*row[:4], routing_iterations * bool(row[4]), *row[5:]] for row in rows]
    architecture = {"name": plan["architecture"]["name"], "arguments": arguments}
    return CustomModel.from_stored({"picture_side": None, **plan, "architecture": architecture})


def _loader_for(plan: Mapping[str, Any], cases: Sequence[Case], declared: Declarations) -> LoadChannelsd:
    dims = plan.get("architecture", {}).get("arguments", {}).get("spatial_dims")
    if dims and plan.keys() >= {"channel_names", "colour"}:
        return LoadChannelsd(dims, plan["channel_names"], plan["colour"])
    return find_loader(cases, plan.get("channel_names") or declared.channel_names)


def _channels(loader: LoadChannelsd, samples: Sequence[Sample], declared: Declarations) -> dict[str, Any]:
    coloured = [sample.has_colour for sample in samples]
    if loader.colour != NEVER and not any(coloured):
        return {
            "channel_names": declared.channel_names if len(declared.channel_names) == 1 else ["grey"],
            "colour": NEVER,
        }
    colour = ALWAYS if all(coloured) else SOMETIMES if any(coloured) else NEVER
    return {"channel_names": loader.channel_names, "colour": colour}


def _scaling(channel: int, samples: Sequence[Sample]) -> Any:
    if np.mean([sample.is_ct[channel] for sample in samples]) <= 0.5:
        return Z_SCORE
    return window_for([sample.ranges[channel] for sample in samples if channel in sample.ranges])


def _geometry(
    plan: Mapping[str, Any], samples: Sequence[Sample], thickness: float | None, budget: Budget, takes_any_size: bool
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
    if not patch:
        patch = plan_patch(shape.tolist(), spacing, round(room * (WHOLE_PICTURE_SLACK if side else 1)))
        patch = (
            patch if takes_any_size else [max(2, math.ceil(own / MONAIS_MULTIPLE)) * MONAIS_MULTIPLE for own in patch]
        )
    return {"spacing": spacing, "picture_side": side, "patch_size": patch}
