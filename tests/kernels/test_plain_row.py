"""The fused plain rows of CapsUNet, held against the plain path."""

import copy
import random
from unittest import mock

import pytest
import torch

from capsnet_monai.kernels.plain_row import fused_plain_row
from capsnet_monai.networks import CapsUNet, caps_unet_layers
from capsnet_monai.networks.caps_unet_layers import Convolution, Row, Upsampling

FILTERS = [("same", 1, 1), ("same", 3, 1), ("same", 5, 1), ("down", 2, 2), ("down", 3, 2), ("down", 4, 2), ("up", 2, 2)]


@pytest.fixture
def calls(monkeypatch):
    monkeypatch.setattr(caps_unet_layers, "FEWEST_FUSED", 0)
    with mock.patch.object(caps_unet_layers, "fused_plain_row", wraps=fused_plain_row) as spy, torch.no_grad():
        yield spy


def random_row(seed):
    draw = random.Random(seed).randint
    (kind, kernel, stride), dims = FILTERS[seed % len(FILTERS)], 2 + seed // len(FILTERS) % 2
    inputs, outputs, space = 16 * draw(1, 2), 16 * draw(1, 5), [draw(1, 13) for _ in range(dims)]
    outputs = inputs if seed % 3 == 0 else outputs
    layer = (Upsampling if kind == "up" else Convolution)(dims, inputs, outputs, kernel, stride)
    row = Row(kind, layer, (inputs, outputs, 3 * (kind == "up")), 2 * (kind == "down"), False, [stride] * dims)
    for parameter in row.norm.parameters():
        torch.nn.init.normal_(parameter)
    batch, doubled = draw(1, 3), [2 * side for side in space]
    return row, (torch.randn(batch, inputs, *space), torch.randn(batch, 3, *doubled), torch.rand(batch, 2, *space))


@pytest.mark.parametrize("seed", range(42))
def test_values_match_the_plain_path(seed, threads, mixed_axes, calls):
    threads(1 + seed % 4)
    mixed_axes(seed // 14)
    row, inputs = random_row(seed)
    expected = copy.deepcopy(row).double()(*(tensor.double() for tensor in inputs))
    torch.testing.assert_close(row(*inputs), expected.float(), rtol=1e-3, atol=1e-3)
    assert calls.call_count == 1


@pytest.mark.parametrize("shape", [(16, 24), (13, 18), (8, 16, 8), (9, 8, 11)])
def test_the_network_matches_the_plain_path_also_with_odd_sides(shape, calls):
    fused, plain = (CapsUNet(len(shape), 1, 3, fused=fused) for fused in (True, False))
    plain.load_state_dict(fused.state_dict())
    image = torch.randn(2, 1, *shape)
    expected = plain(image)
    assert not calls.called
    torch.testing.assert_close(fused(image), expected, rtol=1e-3, atol=1e-3)
    assert calls.call_count >= 5


@pytest.mark.parametrize(
    "change",
    [
        lambda row: row.layer.convolution.register_forward_hook(lambda *call: -call[2]),
        lambda row: setattr(row.layer.convolution, "padding_mode", "replicate"),
        lambda row: setattr(row, "norm", torch.nn.Identity()),
    ],
    ids=["hook", "padding", "norm"],
)
def test_a_row_that_was_changed_takes_the_plain_path(change, calls):
    row, inputs = random_row(1)
    change(row)
    row(*inputs)
    assert not calls.called


def test_what_a_hook_keeps_of_the_first_row_stays_as_it_was():
    network, kept, image = CapsUNet(2, 1, 2), [], torch.randn(1, 1, 8, 8)
    convolution = network.body[0].layer.to(memory_format=torch.channels_last).convolution
    convolution.register_forward_hook(lambda *call: kept.append(call[2]))
    with torch.no_grad():
        network(image)
        convolution(image)
    torch.testing.assert_close(*kept)


def test_a_row_that_was_pickled_without_its_kernels_settings_takes_the_plain_path(calls):
    row, inputs = random_row(1)
    expected = row(*inputs)
    del row.fused, row.has_kernel, row.built_as
    torch.testing.assert_close(copy.deepcopy(row)(*inputs), expected, rtol=1e-3, atol=1e-3)
    assert calls.call_count == 1


def test_torch_accepts_the_operator_and_sizes_that_do_not_fit_are_refused():
    features, weight, (bias, gains, shifts) = torch.randn(1, 16, 5, 6), torch.randn(32, 16, 3, 3), torch.randn(3, 32)
    arguments = features, weight, bias, None, gains, shifts, 1e-5, 2, False, False
    assert set(torch.library.opcheck(fused_plain_row, arguments).values()) == {"SUCCESS"}
    with pytest.raises(ValueError, match="does not fit"):
        fused_plain_row(*arguments[:3], torch.zeros(1, 3, 2, 32), *arguments[4:])
