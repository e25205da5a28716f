"""Hold a fused layer against its plain path in double precision."""

import copy

import torch


class Parted(torch.nn.Module):
    """Give a layer some types of the children as its skipped ones."""

    def __init__(self, layer, own, skipped):
        super().__init__()
        self.layer, self.own, self.skipped = layer, own, skipped

    def forward(self, children):
        skipped = children[:, self.skipped]
        return self.layer(children[:, self.own], skipped if skipped.numel() else None)


def operators_of(result):
    nodes, names = [result.grad_fn], set()
    while nodes:
        names.add(type(node := nodes.pop()).__name__)
        nodes += [earlier for earlier, _ in node.next_functions if earlier]
    return " ".join(names)


def values_and_gradients(layer, children):
    children = children.detach().requires_grad_()
    parents = layer(children)
    weights = torch.arange(parents.numel(), dtype=torch.float64).sin().reshape(parents.shape).to(parents)
    return parents.detach(), *torch.autograd.grad(parents, (children, *layer.parameters()), weights)


def assert_matches_the_plain_path(layer, children):
    assert "capsnet_monai" in type(layer(children).grad_fn).__name__
    exact = values_and_gradients(copy.deepcopy(layer).double(), children.double())
    for ours, expected in zip(values_and_gradients(layer, children), exact, strict=True):
        assert ours.shape == expected.shape
        assert (ours - expected).norm() <= 1e-3 * expected.norm() + 1e-5
