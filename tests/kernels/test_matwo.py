"""The fused kernel, held against the plain path. These are slow the first time, when numba compiles."""

import random
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch
from numba.core import caching

from capsnet_monai.kernels.cpu.lanes import compiled
from capsnet_monai.kernels.cpu.matwo_tiles import forward_rows
from capsnet_monai.kernels.matwo import fused_matwo_layer
from capsnet_monai.networks import MatrixCapsules, MatwoCapsNet, TransposedMatrixCapsules
from tests.kernels.comparing import Parted, assert_matches_the_plain_path, values_and_gradients

pytestmark = pytest.mark.slow

SHAPES = [((4, 4), (5, 5)), ((4, 4), (1, 5)), ((3, 2), (2, 3))]
FILTERS = [(MatrixCapsules, *sizes) for sizes in [(1, 1), (3, 1), (5, 1), (3, 2), (5, 2), (3, 3), (7, 3)]] + [
    (TransposedMatrixCapsules, *sizes) for sizes in [(2, 2), (4, 2), (6, 2), (3, 3), (3, 1)]
]


@pytest.mark.parametrize("seed", range(72))
def test_values_and_gradients_match_the_plain_path(seed, threads):
    draw = random.Random(seed).randint
    kind, kernel, stride = FILTERS[seed % len(FILTERS)]
    shapes = SHAPES[seed // len(FILTERS) % len(SHAPES)]
    layer = kind(2, draw(1, 5), draw(1, 4), kernel, stride, draw(1, 4), *shapes, regroup=bool(draw(0, 1)))
    threads(draw(1, 5))
    assert_matches_the_plain_path(
        layer, torch.randn(draw(1, 3), layer.in_types, layer.components, draw(1, 19), draw(1, 35)) / 2
    )


@pytest.mark.parametrize(("kind", "kernel", "stride"), FILTERS)
def test_skipped_children_are_joined_as_by_the_plain_path(kind, kernel, stride, threads):
    threads(3)
    layer = Parted(kind(2, 5, 2, kernel, stride), slice(2), slice(2, None))
    assert_matches_the_plain_path(layer, torch.randn(2, 5, 41, 9, 18) / 2)


def test_a_hook_sees_the_joined_children():
    network, image, seen = MatwoCapsNet(), torch.randn(1, 1, 9, 9), []
    expected = network(image)
    network.layers[-1].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    assert torch.equal(network(image), expected)
    assert [children.shape[1] for children in seen] == [11]


def test_children_in_any_memory_layout():
    children = torch.randn(9, 41, 2, 32, 2).permute(2, 4, 1, 0, 3)[..., ::2]
    assert_matches_the_plain_path(MatrixCapsules(2, 2, 3), children)


def test_zeros_give_finite_gradients_and_nan_is_passed_on():
    layer, children = MatrixCapsules(2, 2, 3), torch.zeros(1, 2, 41, 9, 9)
    torch.nn.init.zeros_(layer.bias)
    parents, *gradients = values_and_gradients(layer, children)
    assert not parents.any()
    assert all(gradient.isfinite().all() for gradient in gradients)
    children[0, 0, :, 0, 0] = torch.nan
    assert layer(children).isnan().all(2).all(1)[0].nonzero().max() == 2


def test_the_whole_network_matches_the_plain_path():
    fused, plain, image = MatwoCapsNet(), MatwoCapsNet(fused=False), torch.randn(2, 1, 21, 18)
    plain.load_state_dict(fused.state_dict())
    ours, expected = (
        torch.cat([part.flatten() for part in values_and_gradients(net, image)]) for net in (fused, plain)
    )
    assert (ours - expected).norm() < 1e-3 * expected.norm()


def test_a_forward_mode_derivative_matches_finite_differences():
    layer, (children, direction) = MatrixCapsules(2, 2, 2), torch.randn(2, 1, 2, 41, 5, 5)
    derivative = torch.func.jvp(layer, (children,), (direction,))[1]
    ahead, behind = (layer.double()(children.double() + step * direction.double()) for step in (1e-7, -1e-7))
    assert (derivative - (ahead - behind) / 2e-7).norm() < 1e-3 * derivative.norm()


def test_kernels_are_cached_and_still_compile_where_no_cache_can_be_written(monkeypatch):
    assert forward_rows.stats.cache_path
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", Mock(side_effect=PermissionError))
    double = compiled(lambda value: 2 * value)
    assert (double(4), double.stats.cache_path) == (8, None)


@pytest.mark.parametrize("skipped", [0, 1])
def test_torch_accepts_the_operator(skipped):
    layer = MatrixCapsules(2, 2 + skipped, 3, stride=2)
    arguments = torch.randn(1, 2, 41, 5, 7, requires_grad=True), *layer.parameters(), 4, 2, False, 3, True
    arguments += (torch.randn(1, 1, 41, 5, 7, requires_grad=True),) * skipped
    assert set(torch.library.opcheck(fused_matwo_layer, arguments).values()) == {"SUCCESS"}


def test_two_threads_at_once_get_what_each_gets_alone(threads):
    threads(2)
    layer, batches = MatrixCapsules(2, 3, 3), list(torch.randn(8, 1, 3, 41, 32, 32))
    alone = [values_and_gradients(layer, children) for children in batches]
    with ThreadPoolExecutor(2) as pool:
        torch.testing.assert_close(
            list(pool.map(lambda children: values_and_gradients(layer, children), batches)), alone
        )
    assert torch.get_num_threads() == 2


def test_it_runs_in_and_beside_forked_data_loader_workers():
    layer, batches = MatrixCapsules(2, 2, 2).requires_grad_(False), list(torch.randn(4, 1, 2, 41, 16, 16))
    layer(batches[0])
    loader = torch.utils.data.DataLoader(batches, None, collate_fn=layer, num_workers=2, timeout=120)
    for children, parents in zip(batches, loader, strict=True):
        torch.testing.assert_close(parents, layer(children))
