"""Put together what a user has set, what a run or its starting weights have, and what was planned."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsnet_monai.models.custom import CustomModel
from capsnet_monai.models.weights import read_tensors
from capsnet_monai.utils.files import as_path

# What a training that starts from weights keeps of their plan. The rest follows its own data.
KEPT_FROM_WEIGHTS = tuple(key for key in CustomModel.keys if key not in ("labels", "mirror_axes"))


def plan_of_run(run: str | Path | None) -> dict[str, Any]:
    stored = read_tensors(path) if run is not None and (path := as_path(run) / "checkpoint.pt").is_file() else None
    model = stored.get("model") if isinstance(stored, dict) else None
    return model if isinstance(model, dict) and model.keys() >= set(CustomModel.keys) else {}


def merged(planned: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the same network are merged one by one. The config's own network has none, and says nothing."""
    plan = {**planned, **given}
    if "architecture" in planned and "architecture" in given:
        old, new = planned["architecture"], given["architecture"]
        if not new.get("arguments") or new["name"] == old["name"]:
            plan["architecture"] = {**old, "arguments": {**old["arguments"], **new.get("arguments", {})}}
        else:
            plan["architecture"] = {**new, "arguments": {"spatial_dims": len(planned["spacing"]), **new["arguments"]}}
    return plan


def as_model(plan: Mapping[str, Any], routing_iterations: int | None) -> CustomModel:
    """The network's inputs and outputs always follow the channels and the labels."""
    sizes = {"in_channels": len(plan["channel_names"]), "out_channels": len(plan["labels"]) + 1}
    arguments = {**plan["architecture"]["arguments"], **sizes}
    if routing_iterations is not None and isinstance(rows := arguments.get("layers"), list):
        arguments["layers"] = [[*row[:4], routing_iterations * bool(row[4]), *row[5:]] for row in rows]
    architecture = {"name": plan["architecture"]["name"], "arguments": arguments}
    return CustomModel.from_stored({"picture_side": None, **plan, "architecture": architecture})
