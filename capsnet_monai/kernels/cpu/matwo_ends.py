"""The two ends of a network of matrix capsules: its primary capsules and its scores, with their derivatives.

``networks.matrix_layers`` is the definition. Capsules are (batch · y, types, components, x). There is little
arithmetic here, so these are plain loops along x, which save the passes through memory.
"""

import numpy as np

from capsnet_monai.kernels.cpu.algebra import GUARD
from capsnet_monai.kernels.cpu.lanes import compiled, inlined

# A number of Python would make each sum a double.
ZERO, HALF, ONE, SQUASH_GUARD = np.array([0, 0.5, 1, GUARD], np.float32)


@inlined
def _sum_products(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    out.fill(0)
    for component in range(len(left)):
        for x in range(len(out)):
            out[x] += left[component, x] * right[component, x]


@inlined
def _times_matrix(out: np.ndarray, planes: np.ndarray, matrix: np.ndarray, y: int) -> None:
    """One row of one type's appearances, from its planes (components, y, x) before the ReLU."""
    out.fill(0)
    for component in range(len(out)):
        column = component % len(matrix)
        for k in range(len(matrix)):
            features, weight = planes[component - column + k, y], matrix[k, column]
            for x in range(len(features)):
                out[component, x] += (ZERO if features[x] < 0 else features[x]) * weight


@compiled
def primary_rows(
    out: np.ndarray, planes: np.ndarray, matrices: np.ndarray, pose: np.ndarray, first: int, stop: int
) -> None:
    """Fill those rows of ``out`` from the planes, (batch, types, appearance's components, y, x)."""
    for row in range(first, stop):
        image, y = divmod(row, planes.shape[3])
        for own in range(len(matrices)):
            appearance, factors = out[row, own, len(pose) :], out[row, own, 0]  # the pose is written last
            _times_matrix(appearance, planes[image, own], matrices[own], y)
            _sum_products(factors, appearance, appearance)
            for x in range(len(factors)):
                factors[x] = factors[x] / (ONE + factors[x]) / np.sqrt(factors[x] + SQUASH_GUARD)
            for component in range(len(appearance)):
                for x in range(len(factors)):
                    appearance[component, x] *= factors[x]
            for component in range(len(pose)):
                out[row, own, component].fill(pose[component])


@compiled
def primary_rows_backwards(
    of_planes: np.ndarray,
    of_matrices: np.ndarray,
    of_out: np.ndarray,
    planes: np.ndarray,
    matrices: np.ndarray,
    scratch: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Add to the gradients. That of the matrices has a last axis of x, and ``scratch`` is (components + 2, x)."""
    appearance, factors, pushes, columns = scratch[2:], scratch[0], scratch[1], matrices.shape[1]
    for row in range(first, stop):
        image, y = divmod(row, planes.shape[3])
        for own in range(len(matrices)):
            given = of_out[row, own, of_out.shape[2] - len(appearance) :]
            _times_matrix(appearance, planes[image, own], matrices[own], y)
            _sum_products(factors, appearance, appearance)
            _sum_products(pushes, appearance, given)
            for x in range(len(factors)):
                squared = factors[x]
                inverse = ONE / (ONE + squared) / np.sqrt(squared + SQUASH_GUARD)
                slope = (ONE / (ONE + squared) - HALF * squared / (squared + SQUASH_GUARD)) * inverse
                factors[x], pushes[x] = squared * inverse, pushes[x] * (slope + slope)
            for component in range(len(appearance)):
                gradient, column = appearance[component], component % columns
                for x in range(len(factors)):
                    gradient[x] = given[component, x] * factors[x] + gradient[x] * pushes[x]
                for k in range(columns):
                    features, weight = planes[image, own, component - column + k, y], matrices[own, k, column]
                    of_features, of_weight = (
                        of_planes[image, own, component - column + k, y],
                        of_matrices[own, k, column],
                    )
                    for x in range(len(factors)):
                        passed = ZERO if features[x] <= 0 else gradient[x]
                        of_features[x] += passed * weight
                        of_weight[x] += passed * features[x]


@compiled
def squared_norms(out: np.ndarray, capsules: np.ndarray, pose_size: int, first: int, stop: int) -> None:
    """Fill those rows of ``out``, (batch · y, types, 2, x), for the pose and for the appearance."""
    for row in range(first, stop):
        for own in range(capsules.shape[1]):
            pose, appearance = capsules[row, own, :pose_size], capsules[row, own, pose_size:]
            _sum_products(out[row, own, 0], pose, pose)
            _sum_products(out[row, own, 1], appearance, appearance)


@compiled
def squared_norms_backwards(
    of_capsules: np.ndarray, of_out: np.ndarray, capsules: np.ndarray, pose_size: int, first: int, stop: int
) -> None:
    for row in range(first, stop):
        for own in range(capsules.shape[1]):
            for component in range(capsules.shape[2]):
                given, values = of_out[row, own, int(component >= pose_size)], capsules[row, own, component]
                for x in range(len(values)):
                    of_capsules[row, own, component, x] = (given[x] + given[x]) * values[x]
