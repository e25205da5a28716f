"""Run a network on the declared boxes of an aligned volume."""

from collections.abc import Callable
from typing import Any

from monai.inferers import Inferer
from monai.utils import convert_to_dst_type, convert_to_tensor
from torch import Tensor

from capsnet_monai.models import BrainModel


class BoxInferer(Inferer):
    """Cut each box, mirror it if it says so, run the network, and paste the scores back as one volume.

    The result is (batch, labels, *space), in the order of ``model.labels``. A label's score is the mean over the
    boxes that give one at that voxel, and 0 outside them.
    """

    def __init__(self, model: BrainModel) -> None:
        self.model = model

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        volume = convert_to_tensor(inputs, track_meta=False)
        names = list(self.model.labels)
        total = volume.new_zeros(len(volume), len(names), *volume.shape[2:])
        count = volume.new_zeros(total.shape[1:])
        for box in self.model.boxes:
            scores = box.orient(network(box.cut(volume, self.model.spacing), *args, **kwargs))
            x, y, z = box.region(volume.shape, self.model.spacing)
            for name, score in zip(box.labels, scores.unbind(1), strict=True):
                total[:, names.index(name), x, y, z] += score
                count[names.index(name), x, y, z] += 1
        return convert_to_dst_type(total / count.clamp_min(1), inputs)[0]  # Invertd needs a MetaTensor
