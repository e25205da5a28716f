"""Fill in what the user has not set of a :class:`CustomModel`."""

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
)
from capsnet_monai.models.description import describe_weights
from capsnet_monai.models.unplanned import example_model
from capsnet_monai.planning.budget import find_budget
from capsnet_monai.planning.geometry import plan_layers
from capsnet_monai.planning.grid import plan_grid
from capsnet_monai.planning.intensities import window_for
from capsnet_monai.planning.settings import KEPT_FROM_WEIGHTS, as_model, merged, plan_of_run
from capsnet_monai.planning.shapes import axes_to_mirror
from capsnet_monai.planning.structures import as_mask_values, found_structures, named_structures, require_structures
from capsnet_monai.planning.survey import Case, Sample, Survey, find_loader
from capsnet_monai.transforms.custom.loading import LoadChannelsd

CAPSULES, ITERATIONS = "CapsUNet", 3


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
    if begun := plan_of_run(run):
        if isinstance(label_preset, Mapping) and label_preset.keys() != begun["labels"].keys():
            given.setdefault("labels", as_mask_values(label_preset))  # so that resuming says what differs
        return as_model(merged(begun, given), routing_iterations)
    if not cases:  # as in MONAI Label, whose configs have a whole plan
        is_whole = given.keys() >= set(CustomModel.keys) - {"picture_side"}
        return as_model(given, routing_iterations) if is_whole else example_model()
    declared, start = read_declarations(source), describe_weights(weights, CustomModel) if weights else None
    plan = merged({key: start.settings()[key] for key in KEPT_FROM_WEIGHTS} if start else {}, given)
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
    network = plan.get("architecture", {"name": CAPSULES})
    plan |= plan_grid(plan, samples, budget.patch, takes_any_size=network["name"] == CAPSULES)
    arguments = {"spatial_dims": dims, **network.get("arguments", {})}
    if network["name"] == CAPSULES and "layers" not in arguments:
        arguments["layers"] = plan_layers(plan["patch_size"], plan["spacing"], budget.features, ITERATIONS)
    plan["architecture"] = {"name": network["name"], "arguments": arguments}
    return as_model(plan, routing_iterations)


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
