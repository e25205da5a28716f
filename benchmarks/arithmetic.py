"""Each network's share of this CPU's peak arithmetic in inference. A multiplication and an addition count as two."""

import math

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode, register_flop_formula

from benchmarks.measuring import best_seconds, in_fresh_process, print_heading, print_row
from benchmarks.networks import NETWORKS, build, measure
from capsnet_monai.kernels.cpu.lanes import LANES, block, compiled, four, rows_of
from capsnet_monai.kernels.cpu.threads import share_out
from capsnet_monai.kernels.cpu.vector_plan import plan_for
from capsnet_monai.kernels.plain_row import row_sizes
from capsnet_monai.kernels.vector_sizes import Sizes
from capsnet_monai.networks import ConvCapsules, MatrixCapsules

ROUNDS = 50_000_000


@compiled
def multiply_and_add(values: np.ndarray, first: int, _: int) -> None:
    """Twelve independent sums in registers, which is enough to keep both multipliers of a core busy."""
    rows = rows_of(values[first], LANES)
    many, few, factor, term = block(rows, 0), four(rows, 8), rows[12], rows[13]
    for _ in range(ROUNDS):
        many, few = many * factor + term, few * factor + term
    rows[0], rows[8] = many, few


def peak_flops() -> float:
    threads = torch.get_num_threads()
    values = np.full((threads, 14 * LANES), 0.5, np.float32)
    return (
        threads
        * ROUNDS
        * 12
        * LANES
        * 2
        / best_seconds(lambda: share_out(multiply_and_add, threads, 12 * ROUNDS * threads, values), 10)
    )


def planned_products(sizes: Sizes) -> int:
    plan = plan_for(sizes)
    rows = sizes.batch * math.prod(axis.blocks for axis in plan.axes) * sizes.children
    return 2 * rows * len(plan.kernels) * sizes.size * sizes.out_size


@register_flop_formula(torch.ops.capsnet_monai.vector_layer, get_raw=True)
def _vector_layer(*arguments: object, **_: object) -> int:
    return planned_products(Sizes.of(*arguments[:6], *arguments[9:]))


@register_flop_formula(torch.ops.capsnet_monai.plain_row, get_raw=True)
def _plain_row(*arguments: object, **_: object) -> int:
    return planned_products(row_sizes(*arguments))


def count_operations(name: str, fused: bool) -> int:
    """Those of the convolutions, the matrices, and the routing's sums and agreements."""
    network, routing = build(name, fused), []

    def count_routing(layer: torch.nn.Module, _: object, parents: torch.Tensor) -> None:
        is_summed = isinstance(layer, ConvCapsules) and 1 in (layer.iterations, layer.out_types)
        routing.append(0 if is_summed else 2 * parents.numel() * layer.in_types * (2 * layer.iterations - 1))

    for layer in network.modules():
        if isinstance(layer, ConvCapsules | MatrixCapsules):
            layer.register_forward_hook(count_routing)
        if isinstance(layer, MatrixCapsules):
            layer.fused = False  # their kernels do the same arithmetic
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(torch.randn(1, getattr(network, "in_channels", 1), *NETWORKS[name][2]))
    return counter.get_total_flops() + sum(routing)


def print_arithmetic() -> None:
    peak = in_fresh_process(peak_flops)
    print(f"\nThe peak is {peak / 1e9:.0f} GFLOP/s.")
    print_heading("Network", "GFLOP by its definition", "GFLOP done", "Share of the peak")
    for name, (*_, paths) in NETWORKS.items():
        defined, done = (in_fresh_process(count_operations, name, fused) for fused in (False, True))
        seconds = in_fresh_process(measure, name, paths[0], "cpu", False, False)[0]
        print_row([name, f"{defined / 1e9:.1f}", f"{done / 1e9:.1f}", f"{done / seconds / peak:.0%}"])
