"""What happens around each optimiser step."""

from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from torch import nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from capsnet_monai.errors import InputError
from capsnet_monai.handlers.validation import ValidationEvents


class GradientClipper:
    """Limit the gradient's norm, and stop a run whose gradient is no longer finite before it spoils the weights."""

    def __init__(self, network: nn.Module, max_norm: float | None = 1.0) -> None:
        self.network, self.max_norm = network, float("inf") if max_norm is None else max_norm

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._clip)

    def _clip(self, engine: Engine) -> None:
        if not nn.utils.clip_grad_norm_(self.network.parameters(), self.max_norm).isfinite():
            raise InputError(f"the gradient is not finite at step {engine.state.iteration}; lower learning_rate")


class ScheduleStepper:
    """Advance a schedule after each step or, if it waits for a plateau, after each validation."""

    def __init__(self, scheduler: LRScheduler) -> None:
        self.scheduler = scheduler

    def attach(self, engine: Engine) -> None:
        scheduler = self.scheduler
        if isinstance(scheduler, ReduceLROnPlateau):
            engine.add_event_handler(
                ValidationEvents.SCORED, lambda: scheduler.step(engine.state.metrics["validation"])
            )
        else:
            engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: scheduler.step())


class StepLimit:
    """End the run after exactly ``total_steps``, also within an epoch. Attach it last."""

    def __init__(self, total_steps: int) -> None:
        if not isinstance(total_steps, int) or total_steps < 1:
            raise InputError(f"max_steps must be a whole number of at least 1, got {total_steps!r}")
        self.total_steps = total_steps

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED | Events.ITERATION_COMPLETED, self._stop_if_done)

    def _stop_if_done(self, engine: Engine) -> None:
        if engine.state.iteration >= self.total_steps:
            engine.terminate()
