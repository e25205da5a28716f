"""A U-Net with convolutions at its fine levels and capsules at its coarse ones."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from capsnet_monai.networks.caps_unet_layers import Convolution, Routing, Row, Upsampling, with_even_sides
from capsnet_monai.networks.cells import take_cells
from capsnet_monai.networks.checks import Sides, check_image, for_each_axis, require_counts, require_spatial_dims
from capsnet_monai.networks.layers import ConvCapsules, TransposedConvCapsules
from capsnet_monai.networks.routings import RoutingChoice
from capsnet_monai.networks.tables import LayerBuilder, Table, find_table, read_row, require_return, usual_stride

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
NAMED_LAYERS: dict[str, Table] = {
    "small": (
        ("same", 1,  8, 3, 0),
        ("down", 2,  8, 3, 0),
        ("down", 2, 16, 3, 3),
        ("down", 4, 16, 3, 3),
        ("up",   2, 16, 2, 3),
        ("up",   1, 16, 2, 0),
        ("same", 1, 16, 3, 0),
        ("up",   1, 16, 2, 0),
    ),
    "thick_slices": (
        ("same", 1,  8, (3, 3, 1), 0),
        ("down", 2,  8, (3, 3, 1), 0),
        ("down", 2, 16, (3, 3, 1), 3),
        ("down", 4, 16, 3,         3),
        ("up",   2, 16, 2,         3),
        ("up",   1, 16, (2, 2, 1), 0),
        ("same", 1, 16, (3, 3, 1), 0),
        ("up",   1, 16, (2, 2, 1), 0),
    ),
}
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
            Kernels for each axis, a row's options and the names of tables are as for :class:`VectorCapsNet`.
        coordinates: how many of the last ``in_channels`` are positions from -1 to 1, as in an atlas. They skip the
            first row. Their sines and cosines are added after each plain ``"down"``.
        detach_coupling: see :func:`dynamic_routing`.
        fused, routing: see :class:`ConvCapsules`. In inference on the CPU, plain rows have a fused kernel too.
        logits: only ``True``, so that it takes the same arguments as the other networks.

    Example::

        labels = CapsUNet(3, in_channels=1, out_channels=5)(torch.rand(1, 1, 64, 64, 64)).argmax(1)
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        layers: Table | str = CAPS_UNET_LAYERS,
        coordinates: int = 0,
        detach_coupling: bool = True,
        fused: bool = True,
        logits: bool = True,
        routing: RoutingChoice = "dynamic",
    ) -> None:
        super().__init__()
        if not logits:
            raise ValueError("CapsUNet has no output capsules whose lengths it could return, so logits must be True.")
        require_spatial_dims(spatial_dims)
        require_counts(in_channels=in_channels, out_channels=out_channels)
        if not isinstance(coordinates, int) or not 0 <= coordinates < in_channels:
            raise ValueError(f"coordinates must be from 0 to in_channels - 1, got {coordinates!r}.")
        self.spatial_dims, self.in_channels, self.out_channels = spatial_dims, in_channels, out_channels
        self.coordinates = coordinates

        def build(
            kind: str, children: Sequence[int], parents: Sequence[int], kernel: Sides, iterations: int, **options: Any
        ) -> nn.Module:
            stride = options.get("stride", usual_stride(kind))
            if iterations:
                layer = TransposedConvCapsules if kind == "up" else ConvCapsules
                sizes = children[0], children[1], parents[0], parents[1], kernel, stride, iterations
                return Routing(
                    layer(spatial_dims, *sizes, True, detach_coupling, fused, options.get("routing", routing))
                )
            if "routing" in options:
                raise ValueError("a plain convolution has no routing.")
            require_counts(types=parents[0], components=parents[1])
            plain = Upsampling if kind == "up" else Convolution
            return plain(spatial_dims, math.prod(children), math.prod(parents), kernel, stride)

        table = find_table(layers, NAMED_LAYERS)
        rows = _build_rows(table, spatial_dims, in_channels - coordinates, coordinates, build, fused)
        last_up = max(index for index, row in enumerate(rows) if row.kind == "up")
        self.body, self.head = nn.ModuleList(rows[:last_up]), nn.ModuleList(rows[last_up:])
        self.output = nn.Linear(math.prod(table[-1][1:3]), out_channels)
        up, *after = (set(for_each_axis("kernel", row[3], spatial_dims)) for row in table[last_up:])
        self.takes_cells = up == {2} and all(kernel == {1} for kernel in after)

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
            features = row(features, skips.pop() if row.kind == "up" else features, places)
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
            coarse, fine = (
                take_cells(coarse, cells, 1),
                take_cells(with_even_sides(fine, [True] * self.spatial_dims), cells, 2),
            )
        features = coarse
        for row in self.head:
            features = row(features, fine, fine)
        logits: Tensor = self.output(features.movedim(1, -1))
        return logits.movedim(-1, 1)


def _build_rows(
    table: Table, spatial_dims: int, channels: int, coordinates: int, build: LayerBuilder, fused: bool
) -> list[Row]:
    rows, children, skips, descents = list[Row](), [1, channels], list[int](), list[Any]()
    for index, row in enumerate(table):
        try:
            kind, parents, kernel, iterations, options = read_row(row, ["types", "components"], descents)
            layer, inputs = build(kind, children, parents, kernel, iterations, **options), math.prod(children)
        except ValueError as error:
            raise ValueError(f"layers[{index}] is {row!r}, but {error}") from None
        sizes = inputs, math.prod(parents), skips.pop() if kind == "up" else 0
        strides = [for_each_axis("stride", stride, spatial_dims) for stride in (1, *descents)]
        steps = [math.prod(along) for along in zip(*strides, strict=True)]
        places = coordinates if kind == "down" and not iterations else 0
        rows.append(Row(kind, layer, sizes, places, index == 0, steps, fused))
        children, skips = parents, skips + [inputs] * (kind == "down")
    require_return(descents)
    if all(row.kind == "same" for row in rows):
        raise ValueError('layers needs at least one "down" row, and its "up" row.')
    return rows
