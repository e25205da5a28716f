"""A U-Net with convolutions at its fine levels and capsules at its coarse ones."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from capsnet_monai.networks.caps_unet_layers import Convolution, Routing, Row, Upsampling, with_even_sides
from capsnet_monai.networks.cells import take_cells
from capsnet_monai.networks.checks import check_image, require_counts, require_spatial_dims
from capsnet_monai.networks.layers import ConvCapsules, TransposedConvCapsules
from capsnet_monai.networks.tables import LayerBuilder, Table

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

        def build(
            kind: str, children: Sequence[int], parents: Sequence[int], kernel: int, iterations: int
        ) -> nn.Module:
            stride = 1 if kind == "same" else 2
            if iterations:
                layer = TransposedConvCapsules if kind == "up" else ConvCapsules
                sizes = children[0], children[1], parents[0], parents[1]
                return Routing(layer(spatial_dims, *sizes, kernel, stride, iterations, True, detach_coupling, fused))
            require_counts(types=parents[0], components=parents[1], kernel=kernel)
            if kind == "up":
                return Upsampling(spatial_dims, math.prod(children), math.prod(parents), kernel)
            return Convolution(spatial_dims, math.prod(children), math.prod(parents), kernel, stride)

        rows = _build_rows(layers, in_channels - coordinates, coordinates, build)
        last_up = max(index for index, row in enumerate(rows) if row.kind == "up")
        self.body, self.head = nn.ModuleList(rows[:last_up]), nn.ModuleList(rows[last_up:])
        self.output = nn.Linear(math.prod(layers[-1][1:3]), out_channels)
        self.takes_cells = layers[last_up][3] == 2 and all(row[3] == 1 for row in layers[last_up + 1 :])

    def forward(self, image: Tensor, cells: Tensor | None = None) -> Tensor:
        """With ``cells``, only those get logits; see :meth:`classify`."""
        coarse, fine = self.encode(image)
        return self.classify(coarse, fine, cells)

    @torch.jit.export
    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """What the last ``"up"`` row joins: the features at half of the image's resolution, and those at all of it."""
        if not torch.jit.is_tracing():
            check_image(image, self.spatial_dims, self.in_channels)
        channels = self.in_channels - self.coordinates
        features, places = image[:, :channels], image[:, channels:]
        skips: list[Tensor] = []
        for row in self.body:
            if row.kind == "down":
                skips.append(features)
            skipped, step = skips.pop() if row.kind == "up" else features, 1 << len(skips)
            here = places[:, :, ::step, ::step] if places.dim() == 4 else places[:, :, ::step, ::step, ::step]
            features = row(features, skipped, here)
        return features, skips[0]

    @torch.jit.export
    def classify(self, coarse: Tensor, fine: Tensor, cells: Tensor | None = None) -> Tensor:
        """The logits from the features of :meth:`encode`.

        Args:
            cells: (batch, count, spatial_dims), voxels of ``coarse``. Only the voxels that they cover get logits, in
                the shape that :func:`take_cells` gives. With many classes, that saves much of the time and memory.
        """
        if cells is not None:
            if not self.takes_cells:
                raise ValueError('cells need a kernel of 2 in the last "up" row, and of 1 in the rows after it.')
            coarse, fine = take_cells(coarse, cells, 1), take_cells(with_even_sides(fine), cells, 2)
        features = coarse
        for row in self.head:
            features = row(features, fine, fine)
        logits: Tensor = self.output(features.movedim(1, -1))
        return logits.movedim(-1, 1)


def _build_rows(table: Table, channels: int, coordinates: int, build: LayerBuilder) -> list[Row]:
    rows, children, skips = list[Row](), [1, channels], list[int]()
    for index, row in enumerate(table):
        try:
            if len(row) != 5 or row[0] not in ("same", "down", "up"):
                raise ValueError('a row is ("same", "down" or "up", types, components, kernel, iterations).')
            kind, *parents, kernel, iterations = row
            if kind == "up" and not skips:
                raise ValueError('it has no "down" row to be joined with.')
            layer, inputs = build(kind, children, parents, kernel, iterations), math.prod(children)
        except ValueError as error:
            raise ValueError(f"layers[{index}] is {row!r}, but {error}") from None
        sizes = inputs, math.prod(parents), skips.pop() if kind == "up" else 0
        rows.append(Row(kind, layer, sizes, coordinates if kind == "down" and not iterations else 0, index == 0))
        children, skips = parents, skips + [inputs] * (kind == "down")
    if skips:
        raise ValueError(f'layers needs {len(skips)} more "up" row(s) to return to the size of the input.')
    if all(row.kind == "same" for row in rows):
        raise ValueError('layers needs at least one "down" row, and its "up" row.')
    return rows
