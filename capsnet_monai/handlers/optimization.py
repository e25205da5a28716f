"""What happens around each optimiser step."""

from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from capsnet_monai.errors import InputError
from capsnet_monai.handlers.validation import ValidationEvents
from capsnet_monai.losses import SpreadLoss
from capsnet_monai.networks.checks import require_counts
from capsnet_monai.schedules import spread_margin


class GradientClipper:
    """Limit the gradient's norm, and stop a run that diverges before it spoils the checkpoint."""

    def __init__(self, network: nn.Module, max_norm: float | None = 1.0) -> None:
        self.network, self.max_norm = network, float("inf") if max_norm is None else max_norm

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(IterationEvents.FORWARD_COMPLETED, self._check_scores)
        engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._clip)

    def _check_scores(self, engine: Engine) -> None:
        _require_finite(engine.state.output["pred"], engine)  # type: ignore[index]

    def _clip(self, engine: Engine) -> None:
        _require_finite(nn.utils.clip_grad_norm_(self.network.parameters(), self.max_norm), engine)


def _require_finite(values: Tensor, engine: Engine) -> None:
    if not values.isfinite().all():
        raise InputError(
            f"training diverged at step {engine.state.iteration}; start a new run with a lower learning_rate"
        )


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


class MarginStepper:
    """Raise a spread loss's margin over the first third of the run. Any other loss is left alone."""

    def __init__(self, loss: nn.Module, total_steps: int, first: float = 0.2, last: float = 0.9) -> None:
        self.loss, self.schedule = loss, (total_steps, first, last)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._set_margin)

    def _set_margin(self, engine: Engine) -> None:
        if isinstance(self.loss, SpreadLoss):
            self.loss.margin = spread_margin(engine.state.iteration - 1, *self.schedule)


class StepLimit:
    """End the run after exactly ``total_steps``, also within an epoch. Attach it last."""

    def __init__(self, total_steps: int) -> None:
        require_counts(max_steps=total_steps)
        self.total_steps = total_steps

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED | Events.ITERATION_COMPLETED, self._stop_if_done)

    def _stop_if_done(self, engine: Engine) -> None:
        if engine.state.iteration >= self.total_steps:
            engine.terminate()
