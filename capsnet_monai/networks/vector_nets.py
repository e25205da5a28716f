"""Encoder-decoder networks of vector capsules, each built from a table of layers."""

from collections.abc import Sequence
from typing import Any

import torch
from monai.networks.layers import Conv
from torch import Tensor, nn
from torch.nn import functional as F

from capsnet_monai.networks.checks import Sides, check_image, for_each_axis, require_counts, require_spatial_dims
from capsnet_monai.networks.layers import ConvCapsules, TransposedConvCapsules
from capsnet_monai.networks.paths import convolve_safely, has_hooks, kernel_applies
from capsnet_monai.networks.pickles import fill_in
from capsnet_monai.networks.reconstruction import ReconstructionHead
from capsnet_monai.networks.routing import capsule_lengths
from capsnet_monai.networks.routings import RoutingChoice
from capsnet_monai.networks.tables import Table, build_layers, crop_like, find_table, usual_stride

# fmt: off
CAPSNET_3D_LAYERS: Table = (
    # kind, types, components, kernel, iterations
    ("down", 2, 16, 5, 1),
    ("same", 4, 16, 5, 3),
    ("down", 4, 32, 5, 3),
    ("same", 8, 32, 5, 3),
    ("down", 8, 64, 5, 3),
    ("same", 8, 32, 5, 3),
    ("up",   8, 32, 4, 3),
    ("same", 8, 32, 5, 3),
    ("up",   4, 16, 4, 3),
    ("same", 4, 16, 5, 3),
    ("up",   2, 16, 4, 3),
)
SEGCAPS_BINARY_LAYERS: Table = (
    ("down", 2, 16, 5, 1),
    ("same", 4, 16, 5, 3),
    ("down", 4, 32, 5, 3),
    ("same", 8, 32, 5, 3),
    ("down", 8, 64, 5, 3),
    ("same", 8, 32, 5, 3),
    ("up",   8, 32, 4, 3),
    ("same", 4, 32, 5, 3),
    ("up",   4, 16, 4, 3),
    ("same", 4, 16, 5, 3),
    ("up",   2, 16, 4, 3),
)
SEGCAPS_MULTI_LABEL_LAYERS: Table = (
    ("down", 6, 32, 5, 1),
    ("same", 6, 32, 5, 3),
    ("down", 6, 32, 5, 3),
    ("same", 8, 32, 5, 3),
    ("down", 8, 64, 5, 3),
    ("same", 8, 32, 5, 3),
    ("up",   8, 32, 4, 3),
    ("same", 6, 32, 5, 3),
    ("up",   6, 32, 4, 3),
    ("same", 6, 32, 5, 3),
    ("up",   6, 32, 4, 3),
)
NAMED_LAYERS: dict[str, Table] = {
    "small": (
        ("down", 2, 16, 3, 1),
        ("down", 4, 16, 3, 3),
        ("down", 4, 16, 3, 3),
        ("same", 4, 16, 3, 3),
        ("up",   4, 16, 4, 3),
        ("up",   2, 16, 4, 3),
        ("up",   2, 16, 4, 1),
        ("same", 2, 16, 3, 1),
    ),
    "thick_slices": (
        ("down", 2, 16, (3, 3, 1), 1),
        ("down", 4, 16, (3, 3, 1), 3),
        ("down", 4, 16, 3,         3),
        ("same", 4, 16, 3,         3),
        ("up",   4, 16, 4,         3),
        ("up",   2, 16, (4, 4, 1), 3),
        ("up",   2, 16, (4, 4, 1), 1),
        ("same", 2, 16, (3, 3, 1), 1),
    ),
}
# fmt: on
# Lengths of 0 and 1 lie so far apart as logits.
LOGIT_SCALE = 12.0


class VectorCapsNet(nn.Module):
    """A plain convolution with ReLU, a table of capsule layers, and one output capsule for each class.

    It maps (batch, in_channels, *space) of any size to the output capsules' lengths, (batch, out_channels, *space),
    each in [0, 1). Lengths are independent scores: apply no sigmoid or softmax, or else ask for ``logits``.

    Args:
        spatial_dims: 2 or 3.
        in_channels: of the image.
        out_channels: the number of output capsules.
        layers: rows of (kind, types, components, kernel, routing iterations). The kind ``"same"`` keeps the
            resolution and ``"down"`` halves it. ``"up"`` doubles it, then joins its capsules, as further types,
            with those that entered the matching ``"down"``; both must have as many components. A kernel is one number
            or one for each axis, and a row may end with a dict of its own ``stride`` or ``routing``. The names
            ``"small"`` and, in 3D, ``"thick_slices"`` stand for tables.
        stem_components: the channels of the first convolution, which form one capsule type.
        stem_kernel_size: its kernel; odd; one number, or one for each axis.
        out_components: the size of an output capsule.
        out_iterations: routing iterations of the output layer, whose kernel is one voxel.
        balanced, fused, routing: see :class:`ConvCapsules`.
        detach_coupling: see :func:`dynamic_routing`.
        logits: return logits, as MONAI's networks do, and start from weights that suit their losses and learning
            rates. It implies ``balanced``.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        layers: Table | str,
        stem_components: int = 16,
        stem_kernel_size: Sides = 5,
        out_components: int = 16,
        out_iterations: int = 3,
        balanced: bool = False,
        detach_coupling: bool = False,
        fused: bool = True,
        logits: bool = False,
        routing: RoutingChoice = "dynamic",
    ) -> None:
        super().__init__()
        require_spatial_dims(spatial_dims)
        require_counts(in_channels=in_channels, out_channels=out_channels, stem_components=stem_components)
        require_counts(out_components=out_components, out_iterations=out_iterations)
        stem_kernel = for_each_axis("stem_kernel_size", stem_kernel_size, spatial_dims)
        if any(side % 2 == 0 for side in stem_kernel):
            raise ValueError(f"stem_kernel_size must be odd, got {stem_kernel_size}.")
        self.spatial_dims, self.in_channels, self.out_channels = spatial_dims, in_channels, out_channels
        self.fused, self.returns_logits, self.logit_scale = fused, logits, LOGIT_SCALE
        self.stem = Conv[Conv.CONV, spatial_dims](in_channels, stem_components, stem_kernel, padding="same")

        def build(
            kind: str, children: Sequence[int], parents: Sequence[int], kernel: Sides, iterations: int, **options: Any
        ) -> nn.Module:
            layer = TransposedConvCapsules if kind == "up" else ConvCapsules
            sizes = children[0], children[1], parents[0], parents[1], kernel, options.get("stride", usual_stride(kind))
            settings = balanced or logits, detach_coupling, fused, options.get("routing", routing)
            return layer(spatial_dims, *sizes, iterations, *settings)

        table = [*find_table(layers, NAMED_LAYERS), ("same", out_channels, out_components, 1, out_iterations)]
        self.layers = build_layers(table, {"types": 1, "components": stem_components}, build)
        self.kinds = [row[0] for row in table]

    def forward(self, image: Tensor) -> Tensor:
        return self._scores(self.poses(image))

    def _scores(self, capsules: Tensor) -> Tensor:
        lengths = (capsule_lengths(capsules) if torch.jit.is_scripting() else self._lengths(capsules)).contiguous()
        return self.logit_scale * (lengths - 0.5) if self.returns_logits else lengths

    @torch.jit.export
    def poses(self, image: Tensor) -> Tensor:
        """The output capsules themselves, (batch, out_channels, out_components, *space)."""
        if not torch.jit.is_tracing():
            check_image(image, self.spatial_dims, self.in_channels)
        capsules = (self.stem(image).relu() if torch.jit.is_scripting() else self._features(image)).unsqueeze(1)
        skips: list[Tensor] = []
        skipped: Tensor | None = None
        for index, layer in enumerate(self.layers):
            if self.kinds[index] == "down":
                skips.append(capsules if skipped is None else torch.cat([skipped, capsules], 1))
            capsules = layer(capsules, skipped)
            skipped = skips.pop() if self.kinds[index] == "up" else None
            if skipped is not None:
                capsules = crop_like(capsules, skipped)
        return capsules

    @torch.jit.unused
    def _features(self, image: Tensor) -> Tensor:
        """Beside the kernels, a new tensor of the image's size costs as much as a layer, so they get by with one."""
        if not (self.fused and kernel_applies(image)):
            return convolve_safely(self.stem, image, self.stem.kernel_size).relu()
        image = image.to(memory_format=torch.channels_last_3d if self.spatial_dims == 3 else torch.channels_last)
        is_spare = type(self.stem) in (nn.Conv2d, nn.Conv3d) and not has_hooks(self.stem)
        return F.relu(convolve_safely(self.stem, image, self.stem.kernel_size), inplace=is_spare)

    @torch.jit.unused
    def _lengths(self, capsules: Tensor) -> Tensor:
        if not (self.fused and kernel_applies(capsules) and capsules.stride(2) == 1):
            return capsule_lengths(capsules)
        lengths: Tensor = torch.linalg.vector_norm(capsules.movedim((1, 2), (-2, -1)), dim=-1)
        return lengths.clamp_min(1e-12).movedim(-1, 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        fill_in(self, returns_logits=False, logit_scale=LOGIT_SCALE)


class CapsNet3D(VectorCapsNet):
    """The 3D capsule network of Avesta et al., "3D Capsule Networks for Brain MRI Segmentation".

    Without arguments it is the paper's network, with 7,412,336 parameters. See :class:`VectorCapsNet` for the
    arguments and shapes.

    Example::

        lengths = CapsNet3D()(torch.rand(1, 1, 64, 64, 64))  # (1, 1, 64, 64, 64)
        mask = lengths > 0.5
    """

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 1,
        layers: Table | str = CAPSNET_3D_LAYERS,
        stem_components: int = 16,
        stem_kernel_size: Sides = 5,
        out_components: int = 16,
        out_iterations: int = 3,
        balanced: bool = False,
        detach_coupling: bool = False,
        fused: bool = True,
        logits: bool = False,
        routing: RoutingChoice = "dynamic",
        spatial_dims: int = 3,
    ) -> None:
        if spatial_dims != 3:
            raise ValueError(f"spatial_dims of CapsNet3D must be 3, got {spatial_dims!r}. For 2D, use SegCaps.")
        ends = stem_components, stem_kernel_size, out_components, out_iterations
        super().__init__(3, in_channels, out_channels, layers, *ends, balanced, detach_coupling, fused, logits, routing)


class SegCaps(VectorCapsNet):
    """SegCaps of LaLonde and Bagci, "Capsules for Object Segmentation".

    One output channel gives the binary network (1,416,112 parameters in 2D). More give the wider multi-label one
    of Bonheur et al. (2,129,472 for six classes). ``layers``, ``stem_components`` and ``out_components`` default to
    that variant's, and to the binary one's widths with a named table.
    See :class:`VectorCapsNet` for the other arguments and the shapes.

    Args:
        reconstruction: add the paper's reconstruction head, which :meth:`segment_and_reconstruct` runs.

    Example::

        labels = SegCaps(out_channels=6)(torch.rand(1, 1, 128, 128)).argmax(1)
    """

    def __init__(
        self,
        spatial_dims: int = 2,
        in_channels: int = 1,
        out_channels: int = 1,
        layers: Table | str | None = None,
        stem_components: int | None = None,
        stem_kernel_size: Sides = 5,
        out_components: int | None = None,
        out_iterations: int = 3,
        balanced: bool = False,
        detach_coupling: bool = False,
        fused: bool = True,
        logits: bool = False,
        routing: RoutingChoice = "dynamic",
        reconstruction: bool = False,
    ) -> None:
        is_narrow = out_channels == 1 or isinstance(layers, str)
        table, width = (SEGCAPS_BINARY_LAYERS, 16) if is_narrow else (SEGCAPS_MULTI_LABEL_LAYERS, 32)
        out_components = width if out_components is None else out_components
        super().__init__(
            spatial_dims,
            in_channels,
            out_channels,
            table if layers is None else layers,
            width if stem_components is None else stem_components,
            stem_kernel_size,
            out_components,
            out_iterations,
            balanced,
            detach_coupling,
            fused,
            logits,
            routing,
        )
        self.reconstruction_head = (
            ReconstructionHead(out_channels, out_components, in_channels) if reconstruction else None
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        fill_in(self, reconstruction_head=None)

    @torch.jit.export
    def segment_and_reconstruct(self, image: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the image as the head rebuilds it from the capsule of each voxel's true class.

        Args:
            labels: (batch, 1, *space), with 0 for the background.
        """
        if self.reconstruction_head is None:
            raise ValueError("This network has no reconstruction head. Build it with reconstruction=True.")
        else:
            capsules = self.poses(image)
            return self._scores(capsules), self.reconstruction_head(capsules, labels)
