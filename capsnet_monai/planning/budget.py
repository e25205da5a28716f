"""How much one training step may take on the device at hand."""

import math
import os
from typing import NamedTuple

import torch

from capsnet_monai.errors import InputError
from capsnet_monai.models.custom import CustomModel

# What a step holds for each voxel of its batch: for each of the first layer's features, and for each class.
BYTES_PER_FEATURE, BYTES_PER_CLASS = 80, 32
USABLE_SHARE = 0.5
MANY_THREADS = 8


class Budget(NamedTuple):
    """The voxels of one patch and of a step's batch, and the features of the network's first layer."""

    patch: int
    step: int
    features: int


# By the number of dimensions. On a CPU a step is bounded by its time, which is a few tenths of a second.
SMALL_CPU = {2: Budget(128**2, 8 * 128**2, 16), 3: Budget(56**3, 2 * 56**3, 16)}
LARGE_CPU = {2: Budget(192**2, 8 * 192**2, 16), 3: Budget(72**3, 2 * 72**3, 16)}
GPU = {2: Budget(384**2, 8 * 384**2, 32), 3: Budget(128**3, 2 * 128**3, 32)}


def find_budget(spatial_dims: int, classes: int, device: torch.device | str, memory_gb: float | None = None) -> Budget:
    """That of the device's kind, halved until a step fits into its memory, or into ``memory_gb``."""
    if memory_gb is not None and not memory_gb > 0:
        raise InputError(f"memory_gb must be above 0, got {memory_gb!r}")
    device = torch.device(device)
    cpu = LARGE_CPU if torch.get_num_threads() >= MANY_THREADS else SMALL_CPU
    budget = (cpu if device.type == "cpu" else GPU)[spatial_dims]
    memory = _memory_of(device) if memory_gb is None else memory_gb * 1e9
    needed = budget.step * (BYTES_PER_FEATURE * budget.features + BYTES_PER_CLASS * classes)
    halvings = math.ceil(math.log2(max(1, needed / (USABLE_SHARE * memory))))
    return Budget(max(8**spatial_dims, budget.patch >> halvings), budget.step >> halvings, budget.features)


def batch_size_for(model: CustomModel, device: torch.device | str, memory_gb: float | None = None) -> int:
    """As many patches as fill a step. Small ones do not make it larger, so that it is quicker."""
    budget = find_budget(model.spatial_dims, len(model.channels), device, memory_gb)
    return max(1, round(budget.step / max(budget.patch, math.prod(model.patch_size))))


def _memory_of(device: torch.device) -> float:
    """All of it, and not what is free, so that the folds of one machine get one plan."""
    if device.type == "cuda":
        return float(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
