"""The fused kernel of vector capsules, held against the plain path."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch

from capsnet_monai.kernels.cpu import vector_plan
from capsnet_monai.kernels.cpu.width import HAS_BFLOAT16, LANES
from capsnet_monai.kernels.cpu.winograd import POINTS, winograd
from capsnet_monai.kernels.vector_sizes import Sizes
from capsnet_monai.networks import CapsNet3D, ConvCapsules, TransposedConvCapsules, layers
from tests.kernels.comparing import Parted, assert_matches_the_plain_path, values_and_gradients

FILTERS = [(ConvCapsules, *sizes) for sizes in [(1, 1), (3, 1), (5, 1), (7, 1), (1, 2), (3, 2), (5, 2), (3, 4)]] + [
    (TransposedConvCapsules, *sizes) for sizes in [(2, 2), (4, 2), (6, 2), (3, 3), (5, 3), (3, 1)]
]


@pytest.fixture
def never_keep_votes(monkeypatch):
    monkeypatch.setattr(vector_plan, "LARGE_VOTES", 0)
    monkeypatch.setattr(vector_plan, "CHEAP_PRODUCTS", 1e9)
    vector_plan.plan_for.cache_clear()
    yield
    vector_plan.plan_for.cache_clear()


def random_case(seed):
    generator = random.Random(seed)
    draw, pick = generator.randint, generator.choice
    (kind, kernel, stride), dims = FILTERS[seed % len(FILTERS)], 2 + seed // len(FILTERS) % 2
    sizes = draw(1, 5), pick([1, 5, 8, 16, 20]), draw(1, 4), pick([1, 3, 8, 16, 19])
    layer = kind(dims, *sizes, kernel, stride, draw(1, 4), balanced=True, detach_coupling=bool(draw(0, 1)))
    torch.nn.init.normal_(layer.bias, std=0.2)
    space = [draw(1, 19 if dims == 2 else 7) for _ in range(dims)]
    return layer, torch.randn(draw(1, 3), *sizes[:2], *space) / sizes[1] ** 0.5


@pytest.mark.parametrize("seed", range(168))
def test_values_and_gradients_match_the_plain_path(seed, threads, mixed_axes):
    threads(1 + seed % 5)
    mixed_axes(seed // 56)
    assert_matches_the_plain_path(*random_case(seed))


@pytest.mark.parametrize(("kind", "kernel", "stride"), [FILTERS[index] for index in (1, 2, 6, 9)])
@pytest.mark.parametrize("axes", range(3))
def test_many_tiles_on_many_threads(kind, kernel, stride, axes, threads, mixed_axes):
    """Lines are cut into segments, the columns into panels, and several threads add to the same children."""
    threads(7)
    mixed_axes(axes)
    layer = kind(3, 6, 4, 3, 30, kernel, stride, 2, balanced=True)
    assert_matches_the_plain_path(layer, torch.randn(2, 6, 4, 9, 6, 35 if kind is ConvCapsules else 17) / 2)


@pytest.mark.parametrize("seed", range(28))
def test_skipped_children_are_joined_as_by_the_plain_path(seed, threads):
    threads(1 + seed % 3)
    layer, children = random_case(seed)
    cut = seed % layer.in_types
    assert_matches_the_plain_path(Parted(layer, slice(cut, None), slice(cut)), children)


def test_large_layers_are_planned_with_winograds_method_along_two_axes():
    sizes = Sizes(1, 16, 32, (16, 16, 16), 8, 32, kernel=5, stride=1, transposed=False, types=(8, 8))
    assert [axis.is_direct for axis in vector_plan.Plan(sizes).axes] == [False, False, True]
    assert all(axis.is_direct for axis in vector_plan.Plan(sizes._replace(space=(1, 1, 1))).axes)


@pytest.mark.parametrize("seed", range(14))
def test_votes_that_are_computed_again_give_the_same_gradients(seed, never_keep_votes, mixed_axes):
    mixed_axes(2)
    layer, children = random_case(14 + seed)
    assert layer(children).grad_fn.saved_tensors[-1].numel() == 0
    assert_matches_the_plain_path(layer, children)


def errors_in_bfloat16(seed):
    """Relative, for the values and each gradient. On any CPU: the kernel emulates an instruction that is missing."""
    layer, children = random_case(seed)
    children /= 4  # routing on long votes magnifies any rounding
    exact = values_and_gradients(layer, children)
    with mock.patch.object(layers, "kernel_takes_bfloat16", return_value=True):
        rounded = values_and_gradients(layer, children)
    return [float((ours - expected).norm() / expected.norm()) for ours, expected in zip(rounded, exact, strict=True)]


@pytest.mark.parametrize("seed", range(56))
def test_bfloat16_costs_little_accuracy(seed, threads, mixed_axes):
    mixed_axes(2)
    threads(1 + seed % 3)
    assert max(errors_in_bfloat16(seed)) < 0.1


@pytest.mark.parametrize("seed", range(14))
def test_bfloat16_with_votes_that_are_computed_again(seed, never_keep_votes, mixed_axes):
    mixed_axes(1)
    assert max(errors_in_bfloat16(seed)) < 0.1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_rounds_only_to_bfloat16_and_only_where_the_cpu_has_it(dtype):
    layer, children = ConvCapsules(2, 2, 8, 4, 8, 3), torch.randn(1, 2, 8, 9, 9)
    with torch.autocast("cpu", dtype):
        ours = layer(children)
    assert torch.equal(ours, layer(children)) != (dtype == torch.bfloat16 and HAS_BFLOAT16)


@pytest.mark.slow
def test_the_other_width_of_vectors_gives_the_same(tmp_path):
    script = f"""
import capsnet_monai.kernels.cpu.width as width
width.LANES, width.HAS_BFLOAT16 = {24 - LANES}, False
from capsnet_monai.kernels.cpu.products import WIDEST
from tests.kernels.test_vector import assert_matches_the_plain_path, errors_in_bfloat16, random_case
assert WIDEST != {LANES // 4}
for seed in range(28):
    assert_matches_the_plain_path(*random_case(seed))
assert 1e-3 < max(max(errors_in_bfloat16(seed)) for seed in range(28)) < 0.1
"""
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}, check=True)


@pytest.mark.parametrize("kernel_size", POINTS)
def test_winograds_matrices_correlate(kernel_size):
    line, kernel = (np.random.default_rng(size).normal(size=size) for size in (kernel_size + 3, kernel_size))
    of_line, of_kernel, of_products = winograd(kernel_size)
    np.testing.assert_allclose(of_products @ ((of_line @ line) * (of_kernel @ kernel)), np.correlate(line, kernel))


def test_children_in_any_memory_layout():
    children = torch.randn(9, 8, 2, 32, 2).permute(2, 4, 1, 0, 3)[..., ::2]
    assert_matches_the_plain_path(ConvCapsules(2, 2, 8, 3, 4), children)


def test_children_that_need_no_gradient_leave_that_of_the_weights_as_it_is():
    layer, children = random_case(1)
    ours = torch.autograd.grad(layer(children).square().sum(), layer.parameters())
    expected = torch.autograd.grad(layer(children.requires_grad_()).square().sum(), layer.parameters())
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)


def test_zeros_and_huge_votes_give_finite_gradients_and_nan_is_passed_on():
    layer, children = ConvCapsules(2, 2, 8, 3, 4, 3, balanced=True), torch.zeros(1, 2, 8, 9, 9)
    assert not layer(children).any()
    for given in (children, 1e4 * torch.randn_like(children)):
        assert all(part.isfinite().all() for part in values_and_gradients(layer, given))
    children[0, 0, :, 4, 4] = torch.nan
    assert layer(children)[..., 3:6, 3:6].isnan().all()


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: setattr(layer, "bias", torch.nn.Parameter(torch.randn(4, 8, 9, 9))),
        lambda layer: setattr(layer, "vote", torch.nn.Conv2d(8, 32, 3, padding=2, dilation=2, bias=False)),
        lambda layer: setattr(layer, "vote", torch.nn.Conv2d(8, 32, 3, padding=1)),
        lambda layer: setattr(layer.vote, "padding_mode", "reflect"),
        lambda layer: layer.vote.register_forward_hook(lambda *call: -call[2]),
    ],
    ids=["bias", "dilation", "convolution's bias", "padding", "hook"],
)
def test_a_layer_that_was_changed_takes_the_plain_path(change):
    layer, children = ConvCapsules(2, 2, 8, 4, 8, 3), torch.randn(1, 2, 8, 9, 9)
    change(layer)
    ours, layer.fused = layer(children), False
    assert torch.equal(ours, layer(children))


def test_sizes_that_do_not_fit_are_refused():
    layer, children = ConvCapsules(2, 2, 8, 4, 8, 3, iterations=1), torch.randn(1, 1, 8, 9, 9)
    with pytest.raises(ValueError, match="may differ in their types alone"):
        layer(children, children[..., :1])
    layer.vote.weight = torch.nn.Parameter(layer.vote.weight[:8])
    with pytest.raises(ValueError, match=r"Expected a weight of \(32, 8, 3, 3\)"):
        layer(children, children)


def test_many_weights_on_a_few_voxels_take_the_plain_path():
    layer = ConvCapsules(3, 4, 32, 8, 32)
    paths = [type(layer(torch.randn(1, 4, 32, side, side, side)).grad_fn).__name__ for side in (4, 8)]
    assert ["capsnet_monai" in path for path in paths] == [False, True]


def test_an_empty_batch_gives_an_empty_batch():
    assert ConvCapsules(2, 2, 8, 3, 4, iterations=1)(torch.zeros(0, 2, 8, 5, 5)).shape == (0, 3, 4, 5, 5)


@pytest.mark.slow
def test_the_papers_network_matches_the_plain_path():
    fused, plain = CapsNet3D(balanced=True), CapsNet3D(balanced=True, fused=False)
    plain.load_state_dict(fused.state_dict())
    image = torch.randn(1, 1, 13, 16, 9)
    ours, expected = (
        torch.cat([part.flatten() for part in values_and_gradients(net, image)]) for net in (fused, plain)
    )
    assert 0 < (ours - expected).norm() < 1e-3 * expected.norm()


def test_torch_func_takes_the_plain_path():
    layer, children = random_case(1)
    ours = torch.func.grad(lambda given: layer(given).square().sum())(children)
    [expected] = torch.autograd.grad(layer(children.requires_grad_()).square().sum(), children)
    assert (ours - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize(("keep_votes", "skipped"), [(False, 0), (True, 0), (True, 1)])
def test_torch_accepts_the_operator(keep_votes, skipped):
    layer, children = ConvCapsules(2, 2, 5, 3, 4, 3), torch.randn(1, 2, 5, 6, 7, requires_grad=True)
    arguments = children, layer.vote.weight, layer.bias, 1, False, 3, False, False, keep_votes
    arguments += (torch.randn_like(children, requires_grad=True),) * skipped
    assert set(torch.library.opcheck(torch.ops.capsnet_monai.vector_layer.default, arguments).values()) == {"SUCCESS"}


def test_two_threads_at_once_get_what_each_gets_alone(threads):
    threads(2)
    layer, batches = ConvCapsules(2, 3, 8, 3, 8, 3), list(torch.randn(8, 1, 3, 8, 32, 32))
    alone = [values_and_gradients(layer, children) for children in batches]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda children: values_and_gradients(layer, children), batches))
    torch.testing.assert_close(together, alone, rtol=0, atol=0)
