"""Start a network from weights that were trained for other structures."""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn

from capsnet_monai.errors import InputError
from capsnet_monai.models.building import build_network
from capsnet_monai.models.description import ModelDescription, describe_weights
from capsnet_monai.models.weights import load_weights
from capsnet_monai.networks import MatrixCapsules


def start_from(weights: Path, network: nn.Module, model: ModelDescription) -> list[str]:
    """Load all of the weights that has a place in the ``model``'s network, and return the outputs that are new to it.

    An output channel keeps its weights if its structure has the same name, and otherwise its random start. Matrix
    capsules that regroup share their filters among the outputs, so all of theirs are new.
    """
    source = describe_weights(weights, model)
    if source.channels == model.channels:
        load_weights(network, weights)
        return []
    regroups = any(isinstance(layer, MatrixCapsules) and layer.regroup for layer in network.modules())
    new = [name for name in model.channels if regroups or name not in source.channels]
    trained = _network_with(source, len(source.channels))
    load_weights(trained, weights)
    if repr(_network_with(source, len(model.channels))) != repr(network):
        raise InputError(f"{weights}: they are for another network; only the structures may differ")
    state, wider = network.state_dict(), _network_with(source, len(source.channels) + 1).state_dict()
    for key, value in trained.state_dict().items():
        # The one axis that grows with out_channels, if any, lists the outputs in blocks of equal size.
        axis = next((axis for axis, size in enumerate(wider[key].shape) if size != value.shape[axis]), None)
        if axis is None:
            state[key].copy_(value)
            continue
        known = _by_channel(value, axis, source)
        for name, block in _by_channel(state[key], axis, model).items():
            block.copy_(block if name in new else known[name])
    return new


def _network_with(model: ModelDescription, out_channels: int) -> nn.Module:
    changed = copy.deepcopy(model)
    changed.architecture["arguments"]["out_channels"] = out_channels
    with torch.random.fork_rng([]):
        return build_network(changed)


def _by_channel(parameter: Tensor, axis: int, model: ModelDescription) -> dict[str, Tensor]:
    return dict(zip(model.channels, parameter.chunk(len(model.channels), axis), strict=True))
