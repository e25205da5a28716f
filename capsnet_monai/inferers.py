"""Run a network on a whole image, or on the declared boxes of an aligned volume."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import torch
from monai.inferers import Inferer
from monai.utils import convert_to_dst_type, convert_to_tensor
from torch import Tensor

from capsnet_monai.models import BrainModel
from capsnet_monai.networks.onednn import PreferOneDNN


class WholeInferer(Inferer):
    """Run the network on the input as it is. The scores have the input's type.

    Args:
        bfloat16: run it under autocast.
        compile: run it through ``torch.compile``.
    """

    def __init__(self, bfloat16: bool = False, compile: bool = False) -> None:
        self.bfloat16, self.compile = bfloat16, compile

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        scores = self._score(convert_to_tensor(inputs, track_meta=False), network, *args, **kwargs)
        return convert_to_dst_type(scores, inputs)[0]

    def _score(self, images: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        precision = torch.autocast(images.device.type, torch.bfloat16) if self.bfloat16 else nullcontext()
        with precision, PreferOneDNN() if images.is_cpu and images.dim() == 5 and not self.compile else nullcontext():
            return (_compiled(network) if self.compile else network)(images, *args, **kwargs).to(images.dtype)


@lru_cache(maxsize=2)
def _compiled(network: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(network, dynamic=False)


class BoxInferer(WholeInferer):
    """Cut each box, mirror it if it says so, run the network, and paste the scores back as one volume.

    The result is (batch, labels, *space), in the order of ``model.labels``. A label's score is the mean over the
    boxes that give one at that voxel, and 0 outside them.
    """

    def __init__(self, model: BrainModel, bfloat16: bool = False, compile: bool = False) -> None:
        super().__init__(bfloat16, compile)
        self.model = model

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        volume = convert_to_tensor(inputs, track_meta=False)
        names = list(self.model.labels)
        total = volume.new_zeros(len(volume), len(names), *volume.shape[2:])
        count = volume.new_zeros(total.shape[1:])
        for box in self.model.boxes:
            scores = box.orient(self._score(box.cut(volume, self.model.spacing), network, *args, **kwargs))
            x, y, z = box.region(volume.shape, self.model.spacing)
            for name, score in zip(box.labels, scores.unbind(1), strict=True):
                total[:, names.index(name), x, y, z] += score
                count[names.index(name), x, y, z] += 1
        return convert_to_dst_type(total / count.clamp_min(1), inputs)[0]  # Invertd needs a MetaTensor
