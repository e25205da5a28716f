"""Print the size of the papers' full networks and of their features, for one image. No figure depends on the machine.

python -m benchmarks.sizes > studies/results/sizes.md
"""

import io

import torch
from torch import Tensor, nn

from benchmarks.measuring import print_heading, print_row
from benchmarks.networks import NETWORKS, build
from capsnet_monai.networks import ConvCapsules, MatrixCapsules, TransposedConvCapsules, TransposedMatrixCapsules

NAMES = ["`CapsNet3D()`", "Its paper's U-Net", "`MatwoCapsNet()`", "Their paper's U-Net"]
CAPSULE_LAYERS = ConvCapsules, TransposedConvCapsules, MatrixCapsules, TransposedMatrixCapsules
MIB = 2**20


def weighted_layers(module: nn.Module) -> list[nn.Module]:
    """A capsule layer counts as one, so its votes are no layer's output."""
    if isinstance(module, CAPSULE_LAYERS) or not list(module.children()):
        return [module] if list(module.parameters()) else []
    return [layer for child in module.children() for layer in weighted_layers(child)]


def file_bytes(network: nn.Module) -> int:
    file = io.BytesIO()
    torch.save(network.state_dict(), file)
    return file.tell()


def feature_bytes(network: nn.Module, image: Tensor) -> int:
    """The outputs of all layers with weights, and as much again for their gradients."""
    sizes: list[int] = []
    for layer in weighted_layers(network):
        layer.register_forward_hook(lambda _layer, _inputs, output: sizes.append(output.nbytes))
    with torch.no_grad():
        network(image)
    return 2 * sum(sizes)


def kept_bytes(network: nn.Module, image: Tensor) -> int:
    """What autograd keeps for the backward pass, apart from the weights."""
    storages: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network(image)
    weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}
    return sum(storage.nbytes() for address, storage in storages.items() if address not in weights)


def main() -> None:
    print_heading("Network", "Parameters", "On disk (MiB)", "Features (MiB)", "Kept for gradients (MiB)", "If fused")
    for name in NAMES:
        *_, size, paths = NETWORKS[name]
        image, network = torch.randn(1, 1, *size), build(name, fused=False)
        kept, features = kept_bytes(network, image), feature_bytes(network, image)
        fused = f"{kept_bytes(build(name, fused=True), image) / MIB:.0f}" if "Fused" in paths else ""
        parameters = sum(parameter.numel() for parameter in network.parameters())
        sizes = f"{file_bytes(network) / MIB:.1f}", f"{features / MIB:.0f}", f"{kept / MIB:.0f}"
        print_row([name, f"{parameters:,}", *sizes, fused])


if __name__ == "__main__":
    main()
