"""One checksum of all that shapes a run's results, apart from its inputs."""

from collections.abc import Mapping, Sequence, Set
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor, nn

from capsnet_monai import __version__
from capsnet_monai.transforms.probabilities import ProbabilityStep
from capsnet_monai.utils.checksums import checksum, sha256, source_checksum
from capsnet_monai.utils.weights_files import Weights, member_files


def fingerprint(weights: Sequence[Weights], pipeline: Sequence[Any]) -> str:
    """A checksum of this package, the content of the ``weights`` files, and the ``pipeline``.

    Args:
        weights: a list among them is an ensemble, whose order does not count.
        pipeline: plain values, or built parts such as transforms. Those are followed through their attributes, so a
            new transform or setting counts without being listed. What only serves the probabilities does not count.
    """
    files = [path for one in weights for path in member_files(one)]
    return checksum([__version__, source_checksum(), _describe([*files, *pipeline])])


def _describe(value: Any, owners: tuple[int, ...] = ()) -> Any:
    """JSON values that are the same in every process."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):  # a file counts by its content, and where results go does not count
        return sha256(value) if value.is_file() else None
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, nn.Module | Enum):  # a network may not have its weights yet
        return repr(value)
    if id(value) in owners:
        return None
    return [getattr(value, "__qualname__", type(value).__qualname__), _describe_parts(value, (*owners, id(value)))]


def _describe_parts(value: Any, owners: tuple[int, ...]) -> list[Any]:
    parts: Any = ()
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif isinstance(value, Set):
        parts = sorted(value, key=repr)
    elif isinstance(value, Sequence):
        parts = [part for part in value if not isinstance(part, ProbabilityStep)]
    elif isinstance(value, partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, Transform | Inferer) or type(value).__module__.startswith(("monai.", "capsnet_monai.")):
        parts = [item for item in getattr(value, "__dict__", {}).items() if item[0] != "keep_scores"]
    return [_describe(part, owners) for part in parts]
