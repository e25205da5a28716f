"""What happens before the first step or case."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ignite.engine import Engine, Events
from torch import nn
from tqdm import tqdm

from capsnet_monai.data import CachedCases, require_classes
from capsnet_monai.errors import InputError
from capsnet_monai.files import as_path
from capsnet_monai.model import ModelDescription, build_network
from capsnet_monai.weights import load_weights


class WeightsLoader:
    """Load the weights when the engine starts. Missing or mismatched ones are an error."""

    def __init__(self, network: nn.Module, weights: str | Path) -> None:
        self.network, self.weights = network, as_path(weights)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: load_weights(self.network, self.weights))


class ClassCheck:
    """Refuse to start if a structure is in none of the label files."""

    def __init__(self, cases: Sequence[dict[str, str]], file_values: Mapping[str, int]) -> None:
        self.cases, self.file_values = cases, file_values

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: require_classes(self.cases, self.file_values))


class TrainingCheck:
    """Preprocess every case into the cache, and refuse a run that could not learn or could not be loaded again."""

    def __init__(
        self, network: nn.Module, model: ModelDescription, training: CachedCases, validation: CachedCases
    ) -> None:
        self.network, self.model, self.training, self.validation = network, model, training, validation

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._check)

    def _check(self) -> None:
        if repr(self.network) != repr(build_network(self.model)):
            raise InputError("model.json would not describe this network: set architecture instead of network_def")
        reached: set[str] = set()
        for index in tqdm(range(len(self.training)), "Preparing", unit="case", disable=None, leave=False):
            reached |= self._structures_in_boxes(index)
        if outside := [name for name in self.model.labels if name not in reached]:
            raise InputError(f"{', '.join(outside)}: not inside its box in any training case; move or widen the boxes")
        for index in range(len(self.validation)):
            self.validation.preprocessed(index)

    def _structures_in_boxes(self, index: int) -> set[str]:
        labels = self.training.preprocessed(index)["label"]
        crops = [(box, box.cut(labels, self.model.spacing)) for box in self.model.boxes]
        found = {name for box, crop in crops for name in box.labels if (crop == self.model.labels[name]).any()}
        if not found:
            raise InputError(
                f"{self.training.data[index]['label']}: none of the structures lies inside the boxes. The file may be "
                "empty or use other values, its affine may not fit its image, or the image may not be skull-stripped"
            )
        return found
