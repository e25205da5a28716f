"""Share a run among the processes that torchrun starts. In a single process, each function changes nothing."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from capsnet_monai.errors import InputError

Item = TypeVar("Item")

# A process may wait long for another's share of a cohort, and torchrun notices one that has died.
PATIENCE = timedelta(days=7)


def launched() -> int:
    """How many processes torchrun has started."""
    return int(os.environ["WORLD_SIZE"]) if distributed.is_torchelastic_launched() else 1


def join(device: torch.device | str) -> None:
    """Connect to the others: over NCCL, where ``cuda`` then means this process's own GPU, or over gloo on CPUs."""
    if not distributed.is_torchelastic_launched():
        raise InputError("a distributed config needs torchrun, as in torchrun --nproc_per_node 2 -m monai.bundle run")
    if distributed.is_initialized():  # MONAI Label initialises a workflow twice
        return
    device = torch.device(device)
    if device.type == "cuda":
        needed, available = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
        if device.index is not None or needed > available:
            raise InputError(
                f"each of the {needed} processes needs its own GPU, and {available} are visible; give the device as "
                "cuda or cpu, and choose GPUs with CUDA_VISIBLE_DEVICES"
            )
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)


def leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def require_joined(config: str) -> None:
    """Processes that do not know of each other would all write the same files."""
    if launched() > count():
        raise InputError(f"under torchrun, add the bundle's configs/{config} to config_file")


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_first() -> bool:
    """The first process writes all that the run has in common."""
    return rank() == 0


def wait_for_all() -> None:
    if distributed.is_initialized():
        distributed.barrier()


@contextmanager
def all_waiting() -> Iterator[None]:
    """No process enters before all have arrived, and none goes on before all have left."""
    wait_for_all()
    yield
    wait_for_all()


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This process's items, dealt out in turn."""
    return items[rank() :: count()]


def share_or_all(items: Sequence[Item]) -> Sequence[Item]:
    """For a mean that MONAI's metrics gather, which needs an item in every process."""
    return items if len(items) < count() else share(items)


def gather(own: Sequence[Item]) -> list[Item]:
    """The results of every process's :func:`share`, in the items' order."""
    if not distributed.is_initialized():
        return list(own)
    shares: list[Any] = [None] * count()
    distributed.all_gather_object(shares, list(enumerate(own)))
    return [item for _, item in sorted(itertools.chain(*shares), key=lambda entry: entry[0])]
