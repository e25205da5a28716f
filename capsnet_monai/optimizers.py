"""An optimiser that needs fewer steps than Adam."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

# The quintic that moves every singular value near 1 in five rounds, from Jordan et al. 2024.
QUINTIC = (3.4445, -4.775, 2.0315)
ROUNDS = 5


class MuonAdamW(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for the weights of the hidden layers, and AdamW for all other parameters.

    Muon replaces the momentum of each weight, taken as a matrix with a row for each output, by the nearest orthogonal
    matrix. Its step is scaled to AdamW's usual size (Liu et al. 2025), so one rate serves both. PyTorch's own takes
    no convolutions, and computes in bfloat16, which most processors only emulate.

    Args:
        network: the first and the last of its weights count as not hidden.
        weight_decay: of the hidden weights alone.
    """

    def __init__(self, network: nn.Module, lr: float, weight_decay: float = 0.05, momentum: float = 0.95) -> None:
        parameters = dict(network.named_parameters())
        hidden = [name for name, value in parameters.items() if name.endswith("weight") and value.dim() > 1][1:-1]
        groups: list[dict[str, Any]] = [
            {"params": [value for name, value in parameters.items() if name not in hidden], "weight_decay": 0.0},
            {"params": [parameters[name] for name in hidden], "weight_decay": weight_decay, "momentum": momentum},
        ]
        super().__init__(groups, lr, betas=(0.9, 0.99))

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        if closure is not None:
            raise ValueError("MuonAdamW takes no closure.")
        hidden = self.param_groups.pop()
        try:
            super().step()
        finally:
            self.param_groups.append(hidden)
        for weight in hidden["params"]:
            if weight.grad is not None:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                self.state[weight].setdefault("step", torch.tensor(0.0))  # AdamW expects it in a checkpoint
                velocity.lerp_(weight.grad, 1 - hidden["momentum"])
                direction = orthogonalized(weight.grad.lerp(velocity, hidden["momentum"]).flatten(1))
                weight.mul_(1 - hidden["lr"] * hidden["weight_decay"])
                weight.add_(direction.reshape(weight.shape), alpha=-0.2 * max(direction.shape) ** 0.5 * hidden["lr"])


def orthogonalized(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values near 1, by Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
