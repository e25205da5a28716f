"""Validate during training, and keep the best model."""

from pathlib import Path

from ignite.engine import Engine, EventEnum, Events
from monai.engines import Evaluator
from torch import nn

from capsnet_monai.models import ModelDescription
from capsnet_monai.models.weights import save_weights
from capsnet_monai.networks.checks import require_counts
from capsnet_monai.utils import processes
from capsnet_monai.utils.backups import set_aside
from capsnet_monai.utils.files import as_path
from capsnet_monai.utils.locks import training_in


class ValidationEvents(EventEnum):
    SCORED = "validation_scored"


class BestModelKeeper:
    """Validate every ``interval`` steps and at the last, and write model.pt and model.json when the score is the best.

    Without validation cases the latest weights are written. A model that another run left in ``output_dir`` is first
    copied to ``previous/CHECKSUM/``. The score goes to ``state.metrics["validation"]`` of the trainer and the best to
    ``state.metrics["best"]``; then ``ValidationEvents.SCORED`` fires. Attach it before the handlers that use them.
    While the engine runs, another training into ``output_dir`` is refused.

    Args:
        evaluator: higher values of its key metric are better.
        score_start: also score the weights before the first step, so that fine-tuning never ends worse than it began.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        network: nn.Module,
        model: ModelDescription,
        output_dir: str | Path,
        interval: int,
        total_steps: int,
        score_start: bool = False,
    ) -> None:
        require_counts(validation_interval=interval)
        self.evaluator, self.network, self.model = evaluator, network, model
        self.output_dir = as_path(output_dir)
        self.interval, self.total_steps, self.score_start = interval, total_steps, score_start

    def attach(self, engine: Engine) -> None:
        if processes.is_first():  # around the whole run, since no event comes before all others or after all errors
            engine.run = training_in(self.output_dir)(engine.run)  # type: ignore[method-assign]
        engine.register_events(*ValidationEvents)
        engine.add_event_handler(Events.EPOCH_STARTED, self._before_first_step)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _before_first_step(self, engine: Engine) -> None:
        if engine.state.iteration == 0:
            self._set_previous_model_aside()
            if self.score_start:
                self._validate(engine)

    def _after_step(self, engine: Engine) -> None:
        if engine.state.iteration % self.interval == 0 or engine.state.iteration == self.total_steps:
            self._validate(engine)

    def _validate(self, engine: Engine) -> None:
        if not self.evaluator.state.epoch_length:
            self._save()
            return
        self.evaluator.run()
        metrics = engine.state.metrics
        metrics["validation"] = float(self.evaluator.state.metrics[self.evaluator.state.key_metric_name])
        if "best" not in metrics or metrics["validation"] >= metrics["best"]:
            metrics["best"] = metrics["validation"]
            self._save()
        engine.fire_event(ValidationEvents.SCORED)

    def _save(self) -> None:
        if processes.is_first():
            self.model.write(self.output_dir / "model.json")
            save_weights(self.network, self.output_dir / "model.pt")

    def _set_previous_model_aside(self) -> None:
        weights = self.output_dir / "model.pt"
        if weights.is_file() and processes.is_first():
            set_aside(weights, self.output_dir / "model.json")
