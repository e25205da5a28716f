"""Show a network its input rotated or deformed, and carry its scores back.

Both distortions keep volumes, so a Dice in the original frame is also the Dice in the distorted one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor
from torch.nn import functional as F


class Rotation:
    """About the middle of the network's input, in the plane of two spatial axes."""

    def __init__(self, degrees: float, axes: Sequence[int] = (0, 1)) -> None:
        self.degrees, self.axes = degrees, list(axes)

    def move(self, points: Tensor, direction: int) -> Tensor:
        cos, sin = math.cos(math.radians(self.degrees)), direction * math.sin(math.radians(self.degrees))
        moved = points.clone()
        moved[..., self.axes] = points[..., self.axes] @ points.new_tensor([[cos, sin], [-sin, cos]])
        return moved


class Mass:
    """A ball that grows from a point, has that point's intensity, and pushes the tissue away without compressing it.

    Args:
        centre: in voxels from the middle of the network's input.
        radius: in voxels.
    """

    def __init__(self, centre: Sequence[float], radius: float) -> None:
        self.centre, self.radius = list(centre), radius

    def move(self, points: Tensor, direction: int) -> Tensor:
        centre, dims = points.new_tensor(self.centre), len(self.centre)
        distance = (points - centre).norm(dim=-1, keepdim=True)
        moved = (distance**dims + direction * self.radius**dims).clamp_min(0) ** (1 / dims)
        return centre + F.normalize(points - centre, dim=-1) * moved


class DistortingInferer(Inferer):
    """Run ``inferer``, and distort each input that it gives the network. What leaves the input's edges scores 0."""

    def __init__(self, inferer: Inferer, distortion: Rotation | Mass) -> None:
        self.inferer, self.distortion = inferer, distortion

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Any:
        def distorted(images: Tensor) -> Tensor:
            return self._sample(network(self._sample(images, -1, "border"), *args, **kwargs), 1, "zeros")

        return self.inferer(inputs, distorted)

    def _sample(self, images: Tensor, direction: int, padding: str) -> Tensor:
        sides = images.shape[2:]
        axes = [torch.arange(side, device=images.device) - (side - 1) / 2 for side in sides]
        points = self.distortion.move(torch.stack(torch.meshgrid(*axes, indexing="ij"), -1), direction)
        grid = (2 * points / points.new_tensor(sides)).flip(-1).expand(len(images), *points.shape)
        return F.grid_sample(images.float(), grid, padding_mode=padding, align_corners=False)
