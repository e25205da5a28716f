"""A U-Net with convolutions at its fine levels and capsules at its coarse ones."""

import math
from collections.abc import Sequence

import torch
from monai.networks.layers import Conv
from torch import Tensor, nn
from torch.nn import functional as F

from capsnet_monai.networks.checks import check_image, require_counts, require_spatial_dims
from capsnet_monai.networks.layers import ConvCapsules, TransposedConvCapsules
from capsnet_monai.networks.routing import squash
from capsnet_monai.networks.tables import Table

# fmt: off
CAPS_UNET_LAYERS: Table = (
    # kind, types, components, kernel, iterations (0 for a plain convolution)
    ("same", 1, 16, 3, 0),
    ("down", 1, 32, 2, 0),
    ("same", 1, 32, 3, 0),
    ("down", 4, 16, 3, 0),
    ("down", 4, 32, 3, 3),
    ("same", 4, 32, 3, 3),
    ("up",   4, 16, 2, 3),
    ("same", 1, 64, 3, 0),
    ("up",   1, 32, 2, 0),
    ("same", 1, 32, 3, 0),
    ("up",   1, 32, 2, 0),
)
# fmt: on
OCTAVES = 5


class CapsUNet(nn.Module):
    """An encoder-decoder of plain convolutions where there are many voxels, and of routed capsules below them.

    It maps (batch, in_channels, *space) of any size to logits, (batch, out_channels, *space). Nothing is normalised
    across space, so a patch and a whole volume give a voxel the same logits if they hold the same surroundings.

    Args:
        spatial_dims: 2 or 3.
        in_channels: of the image.
        out_channels: the number of logits.
        layers: rows of (kind, types, components, kernel, routing iterations). With 0 iterations a row is a plain
            convolution of ``types · components`` channels, which the next row of capsules reads as that many capsules.
            The kind ``"same"`` keeps the resolution, and adds its input if that has its sizes. ``"down"`` halves the
            resolution. ``"up"`` doubles it, and adds a projection of what entered the matching ``"down"``.
        coordinates: how many of the last ``in_channels`` are positions from -1 to 1, as in an atlas. They skip the
            first row. Their sines and cosines are added after each plain ``"down"``.
        detach_coupling: see :func:`dynamic_routing`.
        fused: see :class:`ConvCapsules`.

    Example::

        labels = CapsUNet(3, in_channels=1, out_channels=5)(torch.rand(1, 1, 64, 64, 64)).argmax(1)
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        layers: Table = CAPS_UNET_LAYERS,
        coordinates: int = 0,
        detach_coupling: bool = True,
        fused: bool = True,
    ) -> None:
        super().__init__()
        require_spatial_dims(spatial_dims)
        require_counts(in_channels=in_channels, out_channels=out_channels)
        if not isinstance(coordinates, int) or not 0 <= coordinates < in_channels:
            raise ValueError(f"coordinates must be from 0 to in_channels - 1, got {coordinates!r}.")
        self.spatial_dims, self.in_channels, self.out_channels = spatial_dims, in_channels, out_channels
        self.coordinates = coordinates
        self.layers = nn.ModuleList()
        sizes, skips = [1, in_channels - coordinates], list[int]()
        for index, row in enumerate(layers):
            try:
                if len(row) != 5 or row[0] not in ("same", "down", "up"):
                    raise ValueError('a row is ("same", "down" or "up", types, components, kernel, iterations).')
                if row[0] == "up" and not skips:
                    raise ValueError('it has no "down" row to be joined with.')
                joined = skips.pop() if row[0] == "up" else 0
                skips += [math.prod(sizes)] if row[0] == "down" else []
                layer = _Row(spatial_dims, row, sizes, joined, coordinates, index > 0, detach_coupling, fused)
            except ValueError as error:
                raise ValueError(f"layers[{index}] is {row!r}, but {error}") from None
            self.layers.append(layer)
            sizes = row[1:3]
        if skips:
            raise ValueError(f'layers needs {len(skips)} more "up" row(s) to return to the size of the input.')
        self.output = nn.Linear(math.prod(sizes), out_channels)

    def forward(self, image: Tensor, cells: Tensor | None = None) -> Tensor:
        if not torch.jit.is_tracing():
            check_image(image, self.spatial_dims, self.in_channels)
        channels = self.in_channels - self.coordinates
        features, places = image[:, :channels], image[:, channels:]
        skips: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            skip = features
            if layer.kind == "down":
                skips.append(features)
                places = _every_other(places)
            elif layer.kind == "up":
                skip = skips.pop()
                if cells is not None and len(skips) == 0:
                    features, skip = take_cells(features, cells, 1), take_cells(skip, cells, 2)
            features = layer(features, skip, places)
        logits: Tensor = self.output(features.movedim(1, -1))
        return logits.movedim(-1, 1)


def take_cells(volume: Tensor, cells: Tensor, side: int) -> Tensor:
    batch, channels, x, y, z = volume.shape
    rows = volume.movedim(1, -1).reshape(-1, channels)
    offsets = torch.arange(side)
    first = (cells * side * torch.tensor([y * z, z, 1])).sum(-1) + torch.arange(batch)[:, None] * x * y * z
    index = first[:, :, None, None, None] + (offsets[:, None, None] * y + offsets[:, None]) * z + offsets
    return rows.index_select(0, index.flatten()).view(batch, -1, side, side, channels).movedim(-1, 1)


def _every_other(volume: Tensor) -> Tensor:
    return volume[:, :, ::2, ::2, ::2] if volume.dim() == 5 else volume[:, :, ::2, ::2]


class _Row(nn.Module):
    def __init__(self, dims, row, children, joined, coordinates, normalised, detach, fused):
        super().__init__()
        self.kind, types, components, kernel, iterations = row
        inputs, outputs = math.prod(children), types * components
        stride = 1 if self.kind == "same" else 2
        self.children_sizes, self.routes, self.kernel = list(children), iterations > 0, kernel
        self.residual = self.kind == "same" and inputs == outputs
        self.gain = math.sqrt(components)
        self.pointwise = self.kind == "up" and kernel == 2 and not self.routes
        if self.routes:
            kind = TransposedConvCapsules if self.kind == "up" else ConvCapsules
            self.layer = kind(dims, *children, types, components, kernel, stride, iterations, True, detach, fused)
        elif self.kind == "up":
            self.layer = nn.Linear(inputs, outputs * 8)
        else:
            self.layer = Conv[Conv.CONV, dims](inputs, outputs, kernel, stride, (kernel - 1) // 2)
            nn.init.kaiming_normal_(self.layer.weight)
        self.skip = nn.Linear(joined, outputs, bias=False) if joined else None
        self.place = nn.Linear(2 * OCTAVES * coordinates, outputs, bias=False) if self.kind == "down" and coordinates and not self.routes else None
        self.norm = nn.LayerNorm(outputs) if normalised else nn.Identity()

    def forward(self, x, skip, places):
        if self.routes:
            c = x.unflatten(1, self.children_sizes)
            c = squash(c * (1.5 / math.sqrt(self.children_sizes[1])))
            y = self.layer(c).flatten(1, 2).movedim(1, -1) * self.gain
        elif self.kind == "up":
            y = self.layer(x.movedim(1, -1))
            b, i, j, k, _ = y.shape
            y = y.view(b, i, j, k, 2, 2, 2, -1).permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(b, 2 * i, 2 * j, 2 * k, -1)
        else:
            y = self.layer(x).movedim(1, -1)
        if self.skip is not None:
            y = y[:, : skip.shape[2], : skip.shape[3], : skip.shape[4]] if y.shape[1:-1] != skip.shape[2:] else y
            y = y + self.skip(skip.movedim(1, -1))
        if self.place is not None:
            angles = (places.movedim(1, -1)[..., None] * (torch.pi / 2 * 2.0 ** torch.arange(OCTAVES))).flatten(-2)
            y = y + self.place(torch.cat([angles.sin(), angles.cos()], -1))
        if not self.routes:
            y = F.silu(self.norm(y.contiguous()))
        if self.residual:
            y = y + x.movedim(1, -1)
        return y.movedim(-1, 1)
