import math

import pytest
import torch

from capsnet_monai.networks import capsule_lengths, dynamic_routing, squash


def test_squash_keeps_the_direction_and_shortens_5_to_25_26ths():
    assert squash(torch.tensor([3.0, 4.0]), 0).tolist() == pytest.approx([0.6 * 25 / 26, 0.8 * 25 / 26])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_squash_and_length_are_finite_at_zero(dtype):
    zero = torch.zeros(1, 2, 3, 4, dtype=dtype, requires_grad=True)
    lengths = capsule_lengths(squash(zero))
    lengths.sum().backward()
    assert lengths.max() < 1e-9
    assert zero.grad.isfinite().all()


def test_routing_matches_a_case_worked_by_hand():
    # Both children vote (1, 0) for parent 0. They contradict each other on parent 1.
    votes = torch.tensor([[[1.0, 0], [0, 2]], [[1, 0], [0, -2]]]).reshape(1, 2, 2, 2, 1)
    # Iteration 1: couplings of 1/2 give parent 0 the sum 1, squashed to 1/2. Parent 1 stays 0 throughout.
    # Iteration 2: logits (0.5, 0) give couplings of 0.62246, the sum 1.24492 and the length 0.60782.
    # Iteration 3: logits (1.10782, 0) give couplings of 0.75172, the sum 1.50344 and the length 0.69328.
    for iterations, length in enumerate([0.5, 0.60782, 0.69328], 1):
        parents = dynamic_routing(votes, torch.zeros(2, 2, 1), iterations)
        assert parents.flatten().tolist() == pytest.approx([length, 0, 0, 0], abs=2e-5)


def test_the_bias_is_added_before_the_squash():
    parents = dynamic_routing(torch.ones(1, 2, 1, 1, 1), torch.ones(1, 1, 1))
    assert math.isclose(parents.item(), 9 / 10, rel_tol=1e-6)


@pytest.mark.parametrize("iterations", [1, 2, 3])
def test_gradcheck(iterations):
    votes = torch.randn(1, 3, 2, 4, 2, dtype=torch.float64, requires_grad=True)
    bias = torch.randn(2, 4, 1, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda v, b: dynamic_routing(v, b, iterations), (votes, bias))


def test_detaching_the_coupling_changes_gradients_but_not_values():
    votes, bias = torch.randn(1, 3, 2, 4, 5, requires_grad=True), torch.zeros(2, 4, 1)
    full, detached = (dynamic_routing(votes, bias, 3, detach) for detach in (False, True))
    assert torch.equal(full, detached)
    assert not torch.allclose(*(torch.autograd.grad(parents.sum(), votes)[0] for parents in (full, detached)))


def test_no_iteration_is_refused():
    with pytest.raises(ValueError, match="at least 1, got 0"):
        dynamic_routing(torch.zeros(1, 1, 1, 1, 1), torch.zeros(1), 0)
