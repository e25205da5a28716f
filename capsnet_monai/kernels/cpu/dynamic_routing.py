"""Dynamic routing at ``LANES`` voxels, and its derivative. ``networks.routing`` is the definition.

The forward pass leaves a trace of each iteration, which the backward pass reads.
"""

from typing import Any, NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.algebra import dot, scale, squash_factor, squash_slope, weighted_sum
from capsnet_monai.kernels.cpu.lanes import LANES, called, exp, inlined, maximum, moved, rows_of, zero
from capsnet_monai.kernels.cpu.memory import aligned_zeros


class Routing(NamedTuple):
    """Scratch memory, in vectors. ``size`` is parents · components, rounded up to whole squares."""

    votes: np.ndarray  # (children, size)
    logits: np.ndarray  # (parents, children)
    pulls: np.ndarray  # (parents): on one child's couplings
    # A vote enters an iteration twice: times its coupling into the sum, and times the parent into its logit.
    factors: np.ndarray  # (iterations, 2, parents, children): the coupling, and the gradient of the logit's step
    terms: np.ndarray  # (iterations, 2, size): the sum's gradient, and the parent
    sums: np.ndarray  # (iterations, size)
    offsets: np.ndarray  # of rows of that size which follow each other, in numbers
    components: int


def new_routing(children: int, parents: int, components: int, iterations: int) -> Routing:
    size = -(-parents * components // LANES) * LANES
    routing = Routing(
        votes=aligned_zeros(children, size, LANES),
        logits=aligned_zeros(parents, children, LANES),
        pulls=aligned_zeros(parents, LANES),
        factors=aligned_zeros(iterations, 2, parents, children, LANES),
        terms=aligned_zeros(iterations, 2, size, LANES),
        sums=aligned_zeros(iterations, size, LANES),
        offsets=np.arange(max(children, 2 * iterations)) * size * LANES,
        components=components,
    )
    routing.factors[0, 0] = 1 / parents
    return routing


@inlined
def _rows(array: np.ndarray) -> Any:
    return rows_of(array, LANES)


@called
def route(routing: Routing, bias: np.ndarray) -> None:
    """Leave the parents in the last of the ``terms``."""
    iterations, _, parents, children, _ = routing.factors.shape
    components, size, pairs = routing.components, routing.votes.shape[1], parents * children
    votes, logits = _rows(routing.votes), _rows(routing.logits)
    for iteration in range(iterations):
        couplings = _rows(routing.factors) + 2 * iteration * pairs
        for parent in range(parents):
            first = parent * components
            total = _rows(routing.sums) + (iteration * size + first)
            result = _rows(routing.terms) + ((2 * iteration + 1) * size + first)
            for m in range(components):
                total[m] = zero() + bias[np.uintp(first + m)]
            own = couplings + parent * children
            weighted_sum(total, components, votes + first, routing.offsets, own, children, True)
            scale(result, total, squash_factor(dot(total, total, components)), components)
            if iteration + 1 < iterations:
                for child in range(children):
                    before = logits[parent * children + child] if iteration else zero()
                    logits[parent * children + child] = before + dot(votes + (child * size + first), result, components)
        if iteration + 1 < iterations:
            for child in range(children):
                _softmax(couplings + (2 * pairs + child), logits + child, pairs, children)


@inlined
def _softmax(out: Any, logits: Any, stop: int, step: int) -> None:
    largest, total = logits[0], zero()
    for index in range(step, stop, step):
        largest = maximum(logits[index], largest)
    for index in range(0, stop, step):
        out[index] = exp(logits[index] - largest)
        total += out[index]
    inverse = 1 / total
    for index in range(0, stop, step):
        out[index] *= inverse


@called
def route_backwards(routing: Routing, of_bias: np.ndarray, detach_coupling: bool) -> None:
    """Replace the votes by their gradient, and add to the bias's. The parents' is expected in the last but one term."""
    iterations, _, parents, children, _ = routing.factors.shape
    components, size, pairs = routing.components, routing.votes.shape[1], parents * children
    votes, pulls, last = _rows(routing.votes), _rows(routing.pulls), iterations - 1
    earliest = last if detach_coupling else 0
    for iteration in range(last, earliest - 1, -1):
        couplings, gradients = (
            _rows(routing.factors) + 2 * iteration * pairs,
            _rows(routing.terms) + 2 * iteration * size,
        )
        of_logits = couplings + pairs
        for parent in range(parents):
            first = parent * components
            gradient, total = gradients + first, _rows(routing.sums) + (iteration * size + first)
            if iteration < last:
                own = of_logits + parent * children
                weighted_sum(gradient, components, votes + first, routing.offsets, own, children, False)
            squared = dot(total, total, components)
            factor, push = squash_factor(squared), 2 * squash_slope(squared) * dot(gradient, total, components)
            for m in range(components):
                gradient[m] = gradient[m] * factor + total[m] * push
                _rows(of_bias)[first + m] += gradient[m]
        for child in range(children if iteration > earliest else 0):
            # Through the softmax. The logits are a running sum, so each step also has the gradient of the later ones.
            mean = zero()
            for parent in range(parents):
                first = parent * components
                pulls[parent] = dot(votes + (child * size + first), gradients + first, components)
                mean += couplings[parent * children + child] * pulls[parent]
            for parent in range(parents):
                pair = parent * children + child
                later = of_logits[pair] if iteration < last else zero()
                of_logits[pair - 2 * pairs] = later + couplings[pair] * (pulls[parent] - mean)

    by_term = rows_of(routing.factors, pairs * LANES) + 2 * earliest
    for parent in range(parents):
        terms = _rows(routing.terms) + (2 * earliest * size + parent * components)
        for child in range(children):
            vote, factors = (
                votes + (child * size + parent * components),
                moved(by_term, (parent * children + child) * LANES),
            )
            weighted_sum(vote, components, terms, routing.offsets, factors, 2 * (last - earliest) + 1, False)
