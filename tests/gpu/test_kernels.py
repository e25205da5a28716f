"""The Triton kernels against the plain path: on a GPU, or in Triton's interpreter, as tests/kernels has it."""

import copy
import random

import pytest
import torch

from capsnet_monai.kernels import gpu_routing
from capsnet_monai.networks import (
    CapsNet3D,
    ConvCapsules,
    MatrixCapsules,
    MatwoCapsNet,
    TransposedConvCapsules,
    TransposedMatrixCapsules,
    use_triton,
)
from tests.kernels.comparing import operators_of, values_and_gradients

MATRICES = [((4, 4), (5, 5)), ((4, 4), (1, 5)), ((2, 3), (3, 2))]


@pytest.fixture(autouse=True)
def triton_on(device):
    if device not in gpu_routing.DEVICES:
        pytest.skip("on the CPU, the kernels need TRITON_INTERPRET=1")
    use_triton()


def vector_case(seed):
    draw, dims = random.Random(seed).randint, 2 + seed % 2
    kind, kernel, stride = [(ConvCapsules, 3, 1), (ConvCapsules, 3, 2), (TransposedConvCapsules, 2, 2)][seed % 3]
    sizes = draw(2, 4), 4, [3, 8, 1, 5, 2][seed % 5], [16, 5, 32][draw(0, 2)]
    layer = kind(
        dims, *sizes, kernel, stride, [3, 2, 3, 1, 4, 5][seed % 6], balanced=True, detach_coupling=seed % 4 == 1
    )
    torch.nn.init.normal_(layer.bias, std=0.2)
    return layer, torch.randn(2, *sizes[:2], *(draw(2, 7 - dims) for _ in range(dims))) / 2


def matrix_case(seed):
    draw, dims = random.Random(seed).randint, 3 if seed % 4 == 3 else 2
    kind, kernel, stride = [(MatrixCapsules, 3, 1), (TransposedMatrixCapsules, 2, 2), (MatrixCapsules, 3, 2)][seed % 3]
    layer = kind(
        dims, draw(2, 3), 2, kernel, stride, [3, 2, 1, 4][seed % 4], *MATRICES[seed // 2 % 3], regroup=seed % 2 == 0
    )
    torch.nn.init.normal_(layer.bias, std=0.2)
    return layer, torch.randn(1 + seed % 2, layer.in_types, layer.components, *[5, 7, 2][:dims]) / 2


def errors(layer, children, device):
    """Relative to the plain path in double precision, for the values and each gradient."""
    with torch.autocast(device, enabled=False):
        exact = values_and_gradients(copy.deepcopy(layer).double(), children.double())
    ours = values_and_gradients(layer.to(device), children.to(device))
    assert ours[0].dtype == torch.float32
    return [float((one.cpu() - other).norm() / other.norm()) for one, other in zip(ours, exact, strict=True)]


@pytest.mark.parametrize(
    ("case", "seed"), [*((vector_case, seed) for seed in range(12)), *((matrix_case, seed) for seed in range(6))]
)
def test_values_and_gradients_match_the_plain_path(case, seed, device):
    layer, children = case(seed)
    assert all(0 < error < 1e-3 for error in errors(layer, children, device))
    assert "_routing_default" in operators_of(layer(children[:1, ..., :1].to(device)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_votes_in_half_precision_are_summed_in_float32(dtype, device):
    """So the result is that of the same rounded votes in float32, and only their gradient is rounded."""
    votes, bias = torch.randn(1, 4, 3, 8, 9, device=device).to(dtype), torch.randn(3, 8, device=device)
    planes, matrices = torch.randn(1, 8, 2, 2, 9, device=device).to(dtype), torch.randn(2, 2, 2, 2, 2, device=device)
    others = *matrices, torch.rand(2, 9, device=device), torch.randn(2, 2, device=device)
    for route, given in (
        (lambda votes: gpu_routing.fused_dynamic_routing(votes, bias, 3, False), votes),
        (lambda planes: gpu_routing.fused_dual_routing(planes, *others, 2, 3, True), planes),
    ):
        inputs = given.requires_grad_(), given.detach().float().requires_grad_()
        parents, expected = map(route, inputs)
        torch.testing.assert_close(parents, expected, rtol=1e-4, atol=1e-5)
        gradient, exact = torch.autograd.grad(parents.sin().sum() + expected.sin().sum(), inputs)
        assert gradient.dtype == dtype
        torch.testing.assert_close(gradient.float(), exact, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("case", [vector_case, matrix_case])
def test_a_layer_under_autocast_stays_close(case, device):
    layer, children = case(0)
    with torch.autocast(device, torch.bfloat16):
        assert all(error < 0.25 for error in errors(layer, children / 4, device))


def test_votes_that_are_stored_channels_last(device):
    layer, children = vector_case(0)
    assert all(error < 1e-3 for error in errors(layer.to(memory_format=torch.channels_last), children, device))


@pytest.mark.parametrize("case", [vector_case, matrix_case])
def test_zeros_give_finite_gradients_and_nan_is_passed_on(case, device):
    layer, children = case(0)
    layer, children = layer.to(device), torch.zeros_like(children[:1, ..., :2], device=device)
    torch.nn.init.zeros_(layer.bias)
    parents, *gradients = values_and_gradients(layer, children)
    assert not parents.any()
    assert all(gradient.isfinite().all() for gradient in gradients)
    children[0, 0, :, 0, 0] = torch.nan
    assert layer(children)[0, :, :, 0, 0].isnan().all()


def test_equal_entries_of_a_pose_share_its_gradient(device):
    layer, children = MatrixCapsules(2, 1, 1, 1, iterations=1), torch.randn(1, 1, 41, 1, 1)
    children[:, :, :16] = children[:, :, :4].repeat(1, 1, 4, 1, 1) * torch.tensor([1, -1]).repeat_interleave(8).view(
        16, 1, 1
    )
    assert errors(layer, children, device)[1] < 1e-3


def test_what_the_kernels_cannot_hold_takes_the_plain_path(device):
    children = torch.randn(1, 2, 4, 3, 3, device=device)
    for options in {"iterations": 6}, {"routing": "em"}, {"fused": False}, {"out_types": 130}:
        layer = ConvCapsules(2, 2, 4, **{"out_types": 2, "out_components": 16, **options}).to(device)
        assert "_routing_default" not in operators_of(layer(children))
    use_triton(False)
    assert "_routing_default" not in operators_of(ConvCapsules(2, 2, 4, 2, 4).to(device)(children))


def test_torch_accepts_the_operators(device):
    def values(*shape):
        return torch.randn(shape, device=device, requires_grad=True)

    dual = (
        values(1, 8, 2, 1, 3),
        values(2, 1, 2, 2),
        values(2, 1, 2, 2),
        values(2, 3).detach(),
        values(2, 1),
        2,
        2,
        True,
    )
    for operator, arguments in (
        (gpu_routing.fused_dynamic_routing, (values(1, 2, 2, 4, 3), values(2, 4), 2, False)),
        (gpu_routing.fused_dual_routing, dual),
    ):
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("case", [vector_case, matrix_case])
def test_a_layer_compiles_without_a_graph_break(case, device):
    layer, children = case(2)
    layer, children = layer.to(device), children[:1].to(device)
    torch.testing.assert_close(torch.compile(layer, fullgraph=True, backend="aot_eager")(children), layer(children))


@pytest.mark.parametrize(
    ("build", "sides"), [(lambda: CapsNet3D(balanced=True), (13, 16, 9)), (MatwoCapsNet, (21, 18))]
)
def test_the_papers_networks_match_the_plain_path(build, sides, device):
    if device == "cpu":
        pytest.skip("the interpreter would take minutes")
    assert all(error < 1e-2 for error in errors(build(), torch.randn(1, 1, *sides), device))
