"""Record what passes through a network's capsule layers, and work out how it was routed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from capsnet_monai.inspection.strides import known_strides
from capsnet_monai.networks import ConvCapsules, MatrixCapsules

CapsuleLayer = ConvCapsules | MatrixCapsules


class LayerCall(NamedTuple):
    name: str
    layer: CapsuleLayer
    children: Tensor
    parents: Tensor
    strides: list[int] | None = None


@dataclass(frozen=True, eq=False)
class LayerState:
    """One capsule layer at work, on its own grid.

    ``layer.combine(layer.cast_votes(children), couplings)`` gives the ``poses`` again.

    Args:
        name: the layer's among the network's modules.
        children: the capsules that entered it, (batch, child types, components, *space).
        poses: those that left it, (batch, types, components, *space). A matrix capsule's appearance follows its pose.
        lengths: (batch, types, *space).
        couplings: of the last iteration, (batch, child types, types, *space).
        disagreement: (batch, types, *space). It is 0 where a parent's weighted votes all point one way, and 1 where
            they cancel: ``1 - |Σ coupling · vote| / Σ |coupling · vote|``.
        strides: how many of its network's input voxels lie between two capsules, if that is one of this package's.
    """

    name: str
    layer: CapsuleLayer = field(repr=False)
    children: Tensor = field(repr=False)
    poses: Tensor = field(repr=False)
    lengths: Tensor = field(repr=False)
    couplings: Tensor = field(repr=False)
    disagreement: Tensor = field(repr=False)
    strides: list[int] | None = field(repr=False)

    @classmethod
    @torch.no_grad()
    def of(cls, call: LayerCall) -> "LayerState":
        """A fused kernel never stores its couplings, so they are computed again, plainly."""
        votes = call.layer.cast_votes(call.children)
        couplings = call.layer.couple(votes)
        weighted = couplings.unsqueeze(3) * votes
        total, apart = weighted.sum(1).square().sum(2).sqrt(), weighted.square().sum(3).sqrt().sum(1)
        disagreement = torch.where(apart > 0, 1 - total / apart, 0).clamp_min(0)
        return cls(*call[:4], call.layer.lengths(call.parents), couplings, disagreement, call.strides)


def has_capsules(network: nn.Module) -> bool:
    return any(isinstance(layer, CapsuleLayer) for layer in network.modules())


@contextmanager
def recording(network: nn.Module) -> Iterator[list[LayerCall]]:
    """The calls of the network's capsule layers, in their order, with the network in evaluation mode."""
    calls: list[LayerCall] = []
    strides = dict(known_strides(network))

    def note(name: str, layer: CapsuleLayer, arguments: Any, keywords: Any, parents: Tensor) -> None:
        given = dict(zip(("children", "skipped"), arguments, strict=False)) | keywords
        order = ("children", "skipped") if isinstance(layer, MatrixCapsules) else ("skipped", "children")
        parts = [given[part] for part in order if given.get(part) is not None]
        calls.append(LayerCall(name, layer, torch.cat(parts, 1), parents.clone(), strides.get(layer)))

    with ExitStack() as undoing, torch.no_grad():
        for name, layer in network.named_modules():
            undoing.callback(setattr, layer, "training", layer.training)  # each its own, since some may be frozen
            if isinstance(layer, CapsuleLayer):
                undoing.enter_context(layer.register_forward_hook(partial(note, name), with_kwargs=True))
        network.eval()
        yield calls
    if not calls:
        raise ValueError(
            f"{type(network).__name__} ran no capsule layer. A scripted or exported network has none to see."
        )
