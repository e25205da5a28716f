"""Dual routing for one parent at ``LANES`` pixels, and its derivative. ``networks.matrix_routing`` is the definition.

The forward pass leaves a trace of each iteration, which the backward pass reads.
"""

from typing import Any, NamedTuple

from capsnet_monai.kernels.cpu.algebra import GUARD, dot, scale, squash_factor, squash_slope, weighted_sum
from capsnet_monai.kernels.cpu.lanes import inlined, maximum, one_if_equal, sigmoid, with_sign_of, zero


class Routing(NamedTuple):
    """Rows of scratch memory, and their sizes."""

    votes: Any  # (children, components)
    weights: Any  # (iterations, children)
    matches: Any  # (iterations, 2, children): the agreement in pose, and in appearance
    logits: Any  # (children); their gradient in the backward pass
    sums: Any  # (iterations, components): the parent before it is squashed
    squashing: Any  # (iterations, 3): max|pose|, |appearance|², and the factor that squashes the appearance
    terms: Any  # (iterations, 2, components): the sum's gradient, and the parent
    factors: Any  # (2, 2 · iterations)
    offsets: Any  # of capsules that follow each other, in numbers
    children: int
    iterations: int


@inlined
def parent_of(routing: Routing, iteration: int, size: int) -> Any:
    return routing.terms + (2 * iteration + 1) * size


@inlined
def route(routing: Routing, pose_size: int, size: int) -> None:
    children, votes, appearance_size = routing.children, routing.votes, size - pose_size
    for child in range(children):
        routing.logits[child] = zero()
        routing.weights[child] = zero() + 0.5
    for iteration in range(routing.iterations):
        total, parent = routing.sums + iteration * size, parent_of(routing, iteration, size)
        weighted_sum(total, size, votes, routing.offsets, routing.weights + iteration * children, children, False)

        largest = zero()
        for m in range(pose_size):
            largest = maximum(with_sign_of(total[m], 1), largest)
        squared = dot(total + pose_size, total + pose_size, appearance_size)
        factor = squash_factor(squared)
        scale(parent, total, 1 / maximum(largest, GUARD), pose_size)
        scale(parent + pose_size, total + pose_size, factor, appearance_size)
        squashing = routing.squashing + 3 * iteration
        squashing[0], squashing[1], squashing[2] = largest, squared, factor

        if iteration + 1 < routing.iterations:
            matches = routing.matches + 2 * iteration * children
            for child in range(children):
                vote = votes + child * size
                in_pose = dot(vote, parent, pose_size)
                in_appearance = dot(vote + pose_size, parent + pose_size, appearance_size)
                matches[child], matches[children + child] = in_pose, in_appearance
                routing.logits[child] += in_pose * in_appearance
            for child in range(children):
                routing.weights[(iteration + 1) * children + child] = sigmoid(routing.logits[child])


@inlined
def unsquash(gradient: Any, total: Any, squashing: Any, pose_size: int, size: int) -> None:
    """Turn the gradient of a parent into that of its sum, in place."""
    largest, squared, factor = squashing[0], squashing[1], squashing[2]
    inverse = 1 / maximum(largest, GUARD)
    ties = zero()
    for m in range(pose_size):
        ties += one_if_equal(with_sign_of(total[m], 1), largest)
    unclamped = one_if_equal(maximum(largest, GUARD), largest)
    pull = unclamped * dot(gradient, total, pose_size) * inverse * inverse / ties
    for m in range(pose_size):
        at_largest = with_sign_of(one_if_equal(with_sign_of(total[m], 1), largest), total[m])
        gradient[m] = gradient[m] * inverse - at_largest * pull

    push = 2 * squash_slope(squared) * dot(gradient + pose_size, total + pose_size, size - pose_size)
    for m in range(pose_size, size):
        gradient[m] = gradient[m] * factor + total[m] * push


@inlined
def route_backwards(routing: Routing, pose_size: int, size: int) -> None:
    """Replace the votes by their gradient. The parent's gradient is expected in the last iteration's first term."""
    children, votes, last = routing.children, routing.votes, routing.iterations - 1
    for child in range(children):
        routing.logits[child] = zero()
    for iteration in range(last, -1, -1):
        gradient, matches = routing.terms + 2 * iteration * size, routing.matches + 2 * iteration * children
        if iteration < last:
            # The logit's step is a product, so each match's gradient is the logit's times the other match.
            for child in range(children):
                in_pose, in_appearance = matches[child], matches[children + child]
                matches[child] = routing.logits[child] * in_appearance
                matches[children + child] = routing.logits[child] * in_pose
            _sum_both_parts(gradient, votes, routing.offsets, matches, matches + children, children, pose_size, size)
        unsquash(gradient, routing.sums + iteration * size, routing.squashing + 3 * iteration, pose_size, size)
        if iteration > 0:
            for child in range(children):
                weight = routing.weights[iteration * children + child]
                routing.logits[child] += dot(votes + child * size, gradient, size) * weight * (1 - weight)

    # A vote was used in each iteration's sum, and in its match with each parent but the last.
    count = 2 * last + 1
    of_pose, of_appearance = routing.factors, routing.factors + count
    for child in range(children):
        for iteration in range(last + 1):
            of_pose[2 * iteration] = of_appearance[2 * iteration] = routing.weights[iteration * children + child]
        for iteration in range(last):
            of_pose[2 * iteration + 1] = routing.matches[2 * iteration * children + child]
            of_appearance[2 * iteration + 1] = routing.matches[(2 * iteration + 1) * children + child]
        _sum_both_parts(
            votes + child * size, routing.terms, routing.offsets, of_pose, of_appearance, count, pose_size, size
        )


@inlined
def _sum_both_parts(
    out: Any, source: Any, offsets: Any, of_pose: Any, of_appearance: Any, terms: int, pose_size: int, size: int
) -> None:
    weighted_sum(out, pose_size, source, offsets, of_pose, terms, False)
    weighted_sum(out + pose_size, size - pose_size, source + pose_size, offsets, of_appearance, terms, False)
