"""Schedules of the learning rate and of the spread loss's margin."""

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def warmup_hold_decay(optimizer: Optimizer, total_steps: int, warmup_steps: int = 100) -> LambdaLR:
    """Rise linearly, hold the rate until half of the steps are done, then fall linearly to 0.

    The length is not part of the scheduler's state, so a run that resumes with more steps follows the longer schedule.
    """
    warmup = max(1, min(warmup_steps, total_steps // 10))
    return LambdaLR(optimizer, lambda step: max(0.0, min((step + 1) / warmup, 1.0, 2 * (1 - step / total_steps))))


def spread_margin(step: int, total_steps: int, first: float = 0.2, last: float = 0.9) -> float:
    """Rise linearly over the first third of the steps, as in Bonheur et al.'s program."""
    return first + (last - first) * min(1.0, 3 * step / total_steps)
