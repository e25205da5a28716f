import copy

import pytest
import torch
from torch import nn

from capsnet_monai.optimizers import MuonAdamW, Soap, orthogonalized


def network():
    return nn.Sequential(nn.Conv1d(2, 4, 1), nn.Tanh(), nn.Conv1d(4, 6, 3), nn.Tanh(), nn.Conv1d(6, 1, 1))


def step(model, optimizer, seed=0):
    inputs = torch.randn(16, 2, 5, generator=torch.Generator().manual_seed(seed))
    optimizer.zero_grad()
    (model(inputs) - inputs[:, :1, 1:4].sin()).square().mean().backward()
    optimizer.step()


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalizing_keeps_the_singular_vectors_and_brings_their_values_near_1(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = left.T @ orthogonalized(left * torch.logspace(1, -1, 8) @ right) @ right.T
    torch.testing.assert_close(result, result.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < result.diag().min() <= result.diag().max() < 1.25


def test_a_hidden_weight_moves_as_under_pytorchs_muon_and_the_others_as_under_adamw():
    ours = nn.Sequential(nn.Linear(5, 8), nn.Linear(8, 24), nn.Linear(24, 3))
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    others = [parameter for parameter in theirs.parameters() if parameter is not theirs[1].weight]
    optimizers = [
        MuonAdamW(ours, 0.01, weight_decay=0.5),
        torch.optim.Muon([theirs[1].weight], 0.01, weight_decay=0.5, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, 0.01, betas=(0.9, 0.99), weight_decay=0),
    ]
    for _ in range(3):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for first, mine, other in zip(start.parameters(), ours.parameters(), theirs.parameters(), strict=True):
        assert (mine - other).norm() < 0.03 * (other - first).norm()  # PyTorch's computes in bfloat16


def errors_on_correlated_inputs(kind, seed):
    torch.manual_seed(seed)
    inputs = torch.randn(200, 12) @ (torch.logspace(0, -2, 12)[:, None] * torch.linalg.qr(torch.randn(12, 12))[0])
    targets, weight, errors = inputs @ torch.randn(12, 3), nn.Parameter(torch.zeros(12, 3)), []
    optimizer = kind([weight], 0.1, betas=(0.9, 0.99), weight_decay=0)
    for rate in torch.linspace(0.1, 0, 150).tolist():
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        (loss := (inputs @ weight - targets).square().mean()).backward()
        optimizer.step()
        errors.append(loss.item())
    return torch.tensor(errors)


def test_soap_solves_problems_with_correlated_inputs_far_sooner_than_adamw_and_never_blows_up():
    soap, adamw = (
        torch.stack([errors_on_correlated_inputs(kind, seed) for seed in range(7)])
        for kind in (Soap, torch.optim.AdamW)
    )
    assert (adamw[:, -1] / soap[:, -1]).median() > 10
    assert (soap <= soap[:, :1]).all()


@pytest.mark.parametrize("build", [MuonAdamW, lambda model, rate: Soap(model.parameters(), rate, interval=1)])
def test_a_stored_state_goes_on_as_if_it_had_not_stopped(build, tmp_path):
    model = network()
    optimizer = build(model, 0.01)
    step(model, optimizer)
    torch.save(optimizer.state_dict(), tmp_path / "state.pt")
    resumed = copy.deepcopy(model)
    restored = build(resumed, 0.5)
    restored.load_state_dict(torch.load(tmp_path / "state.pt"))
    step(model, optimizer, seed=1)
    step(resumed, restored, seed=1)
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), atol=0, rtol=0)
