"""Which device runs the network."""

import logging
import os
import re

import torch

logger = logging.getLogger(__name__)


def default_device() -> str:
    """``cuda`` if there is a GPU for which the installed PyTorch has code, and otherwise ``cpu``."""
    if not torch.cuda.is_available():
        return "cpu"
    # All processes of torchrun must choose alike, and none may open another's GPU by trying it.
    for index in range(min(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count())):
        if not _is_supported(capability := torch.cuda.get_device_capability(index)):
            logger.warning(
                "this build of PyTorch does not support the GPU, whose compute capability is %d.%d, so the CPU is used",
                *capability,
            )
            return "cpu"
    return "cuda"


def with_index(device: torch.device | str) -> torch.device:
    """Each thread has its own current GPU, so ``cuda`` means the first one in any but the caller's."""
    device = torch.device(device)
    return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def _is_supported(capability: tuple[int, int]) -> bool:
    """Machine code (sm) runs on later GPUs of its own generation, and PTX (compute) on all later ones."""
    matches = filter(None, (re.fullmatch(r"(sm|compute)_(\d+)(\d)\D?", name) for name in torch.cuda.get_arch_list()))
    builds = [(match[1], (int(match[2]), int(match[3]))) for match in matches]
    fitting = (built <= capability and (kind == "compute" or built[0] == capability[0]) for kind, built in builds)
    return any(fitting) or not builds  # a build for AMD's GPUs names none
