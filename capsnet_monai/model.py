"""What a weights file is for: its network, boxes and labels, as stored in model.json."""

import json
import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.networks import nets
from torch import nn

from capsnet_monai.boxes import Box, aligned_shape
from capsnet_monai.errors import InputError, one_line
from capsnet_monai.files import as_path, read_json, write_text
from capsnet_monai.networks import CapsNet3D, SegCaps

FORMAT_VERSION = 1
MAX_ALIGNED_SIDE = 513
# No "$", "@", "%" or "_target_", which a config's parser would act on.
WORD = re.compile(r"[^\W_][\w.-]*")

# A model.json may come from a stranger, so it picks from these names and cannot name other code.
CAPSULE_NETWORKS: dict[str, type[nn.Module]] = {"CapsNet3D": CapsNet3D, "SegCaps": SegCaps}
LOGIT_NETWORKS: dict[str, type[nn.Module]] = {
    "BasicUNet": nets.BasicUNet,
    "DynUNet": nets.DynUNet,
    "SegResNet": nets.SegResNet,
    "UNet": nets.UNet,
}


class ModelDescription:
    """Everything that must go with a set of weights.

    Args:
        architecture: the network's ``name`` and its constructor's ``arguments``.
        boxes: the arguments of each :class:`Box`.
        labels: each structure's name, and its value in the masks.
        spacing: the voxel size in mm at which the network sees a scan.
    """

    def __init__(
        self,
        architecture: Mapping[str, Any],
        boxes: Sequence[Mapping[str, Any]],
        labels: Mapping[str, int],
        spacing: float = 1.0,
    ) -> None:
        self.architecture = {"name": architecture["name"], "arguments": dict(architecture["arguments"])}
        self.boxes = [Box(**box) for box in boxes]
        self.labels = dict(labels)
        self.spacing = float(spacing)
        self._check_labels()
        self._check_network()
        if not self.spacing > 0 or max(aligned_shape(self.boxes, self.spacing)) > MAX_ALIGNED_SIDE:
            raise InputError(
                f"spacing must be above 0 and keep the boxes within {MAX_ALIGNED_SIDE // 2} voxels of the brain's "
                f"centre, got {spacing} mm"
            )

    def _check_labels(self) -> None:
        values = list(self.labels.values())
        if not values or len(set(values)) < len(values) or not all(type(v) is int and 0 < v < 256 for v in values):
            raise InputError(f"labels must give each structure its own value from 1 to 255, got {self.labels}")
        if odd := [name for name in self.labels if not WORD.fullmatch(name)]:
            raise InputError(f"label names are letters and digits joined by _ . or -, got {odd}")
        in_boxes = {name for box in self.boxes for name in box.labels}
        if in_boxes != set(self.labels):
            raise InputError(f"the boxes score {sorted(in_boxes)}, but the labels are {sorted(self.labels)}")

    def _check_network(self) -> None:
        name, known = self.architecture["name"], [*CAPSULE_NETWORKS, *LOGIT_NETWORKS]
        if name not in known:
            raise InputError(f"the network must be one of {', '.join(known)}, got {name!r}")
        if not _is_plain(self.architecture["arguments"]):
            raise InputError("the network's arguments must be numbers, single words, or lists and tables of them")
        channels = self.architecture["arguments"].get("out_channels")
        if any(len(box.labels) != channels for box in self.boxes):
            raise InputError(f"each box needs as many labels as the network's out_channels, which is {channels}")

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments as JSON values. The bundle's configs have ids of the same names."""
        boxes = [vars(box) for box in self.boxes]
        settings = {"architecture": self.architecture, "boxes": boxes, "labels": self.labels, "spacing": self.spacing}
        return dict(json.loads(json.dumps(settings)))

    def to_dict(self) -> dict[str, Any]:
        """The content of model.json."""
        return {"format_version": FORMAT_VERSION, "task": "brain", **self.settings()}

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(self.to_dict(), indent=2) + "\n")

    @classmethod
    def read(cls, path: Path) -> "ModelDescription":
        stored = read_json(path)
        try:
            if stored["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"it has format {stored['format_version']!r} and this release reads {FORMAT_VERSION}; "
                    "upgrade capsnet_monai"
                )
            if stored["task"] != "brain":
                raise InputError(f"it is for the task {stored['task']!r}, not 'brain'")
            return cls(stored["architecture"], stored["boxes"], stored["labels"], stored["spacing"])
        except KeyError as error:
            raise InputError(f"{path}: not a usable model description: it lacks {error}") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"{path}: not a usable model description: {one_line(error)}") from None


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return bool(WORD.fullmatch(value)) if isinstance(value, str) else isinstance(value, int | float | None)


def find_description(weights: Path) -> Path | None:
    """The JSON file of the same name beside the weights, or else a model.json there."""
    return next(
        (path for path in (weights.with_suffix(".json"), weights.with_name("model.json")) if path.is_file()), None
    )


def describe_weights(weights: str | Path, default: ModelDescription) -> ModelDescription:
    """The description stored beside the weights, or ``default`` for a lone file."""
    path = find_description(as_path(weights))
    return default if path is None else ModelDescription.read(path)


def build_network(model: ModelDescription) -> nn.Module:
    """The untrained network. It returns scores in [0, 1]: one that would return logits is followed by a sigmoid."""
    name, arguments = model.architecture["name"], model.architecture["arguments"]
    try:
        if name in CAPSULE_NETWORKS:
            return CAPSULE_NETWORKS[name](**arguments)
        return nn.Sequential(OrderedDict(logits=LOGIT_NETWORKS[name](**arguments), sigmoid=nn.Sigmoid()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be built from its arguments: {one_line(error)}") from None
