"""The weights that take the scans of other contrasts."""

from pathlib import Path

import torch
from torch import nn

from capsnet_monai.errors import InputError
from capsnet_monai.models.building import build_network
from capsnet_monai.models.description import describe_weights
from capsnet_monai.models.weights import load_weights
from capsnet_monai.models.whole_brain import WholeBrainModel
from capsnet_monai.utils.checksums import sha256
from capsnet_monai.utils.files import as_path


class SecondModel:
    """Weights with the ``first`` model's structures, for those of their contrasts that the first is not for.

    Without ``weights`` it takes no contrast.
    """

    def __init__(self, weights: str | Path | None, first: WholeBrainModel) -> None:
        self.weights = as_path(weights) if weights else None
        if self.weights and not self.weights.is_file():
            raise InputError(f"{self.weights}: no such weights file")
        self.model = describe_weights(self.weights, first) if self.weights else first
        self.contrasts = [contrast for contrast in self.model.contrasts if contrast not in first.contrasts]
        if self.weights and not self.contrasts:
            raise InputError(f"{self.weights}: contrast_weights need a model.json that names a further contrast")
        if list(self.model.labels.items()) != list(first.labels.items()):
            raise InputError(f"{self.weights}: contrast_weights must have the same structures as the weights")
        self.checksum = sha256(self.weights) if self.weights else ""
        self.network: nn.Module = nn.Identity()
        if self.weights:
            with torch.random.fork_rng([]):
                self.network = build_network(self.model).eval()
            load_weights(self.network, self.weights)

    @property
    def checksums(self) -> dict[str, str]:
        return dict.fromkeys(self.contrasts, self.checksum)
