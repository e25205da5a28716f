"""Fine-tune weights whose network is not the one that a bundle trains from a random start."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from capsnet_monai.models.description import find_description
from capsnet_monai.models.weights import read_tensors, tensor_shapes
from capsnet_monai.utils.files import as_path, read_json
from capsnet_monai.utils.weights_files import weights_file


def starting_weights(weights: str | Path | None, output_dir: str | Path, shipped: Path) -> Path | None:
    """The ``weights``, or None for a stopped run that began when the ``shipped`` file at their path had other layers.

    So the run's command still resumes it after an upgrade. Its checkpoint has all that it needs.
    """
    if weights is None:
        return None
    path, checkpoint = weights_file(weights), as_path(output_dir) / "checkpoint.pt"
    if checkpoint.is_file() and path.resolve() == shipped.resolve():
        stored = read_tensors(checkpoint)
        if isinstance(stored, dict) and stored.get("network", {}).keys() != tensor_shapes(path).keys():
            return None
    return path


def starting_settings(
    weights: str | Path | None, configured: Mapping[str, Any], config: str | Path, alike: Sequence[Path] = ()
) -> dict[str, Any]:
    """The ``configured`` settings, with those of the weights' model.json in the place of all that are at their default.

    That happens only if the network is at its default and the weights are for another, so that they could not load.

    Args:
        config: the shipped train.json, which has the defaults.
        alike: other weights, whose model.json also describes a lone file with their shapes.
    """
    description = find_description(as_path(weights), alike) if weights else None
    stored, defaults = read_json(description) if description else {}, read_json(as_path(config))
    if not isinstance(stored, dict) or not isinstance(stored.get("architecture"), dict):
        return dict(configured)  # loading the weights says what is wrong
    outputs = configured["architecture"]["arguments"].get("out_channels")
    own, default, start = (_with_outputs(one["architecture"], outputs) for one in (configured, defaults, stored))
    if own != default or start == default:
        return dict(configured)
    settings = {key: stored.get(key, value) if value == defaults[key] else value for key, value in configured.items()}
    return settings | {"architecture": start}


def _with_outputs(architecture: Mapping[str, Any], out_channels: int | None) -> dict[str, Any]:
    return {**architecture, "arguments": {**architecture.get("arguments", {}), "out_channels": out_channels}}
