"""The votes of matrix capsules in Triton, and their derivative. ``networks.matrix_layers`` is the definition.

Each function serves the pose or the appearance of one parent at a block of voxels. Its tiles are (rows, columns,
voxels), padded to powers of two. The votes are made from the filtered planes each time, and never stored.

``FORM`` is the matrix's (rows, columns, padded rows, padded columns), and ``layer`` the layer's (children, parents,
components). ``site`` is (the offset of the image's planes, the parent, the voxels, the number of voxels in a plane).
``source`` is (the matrices, where the parent's part begins in a child's list of planes, and the positions for a pose
or the biases for an appearance).
"""

import triton
import triton.language as tl


@triton.jit
def rows_and_columns(FORM: tl.constexpr) -> tl.tuple:
    return tl.arange(0, FORM[2])[:, None, None], tl.arange(0, FORM[3])[None, :, None]


@triton.jit
def _column_of_planes(
    site: tl.tuple, start: tl.tensor, child: tl.tensor, k: tl.tensor, FORM: tl.constexpr, layer: tl.tuple
) -> tl.tuple:
    """Where column k of the child's filtered matrix lies in (batch, components, children, parents, voxels)."""
    image, _, voxel, voxels = site
    row, _unused = rows_and_columns(FORM)
    listed = start + row * FORM[1] + k
    plane = (listed % layer[2] * layer[0] + child) * layer[1] + listed // layer[2]
    return image + plane.to(tl.int64) * voxels + voxel, (row < FORM[0]) & (voxel < voxels)


@triton.jit
def _factors(
    planes: tl.tensor,
    site: tl.tuple,
    source: tl.tuple,
    child: tl.tensor,
    k: tl.constexpr,
    FORM: tl.constexpr,
    layer: tl.tuple,
    IS_POSE: tl.constexpr,
) -> tl.tuple:
    """Column k of the child's matrix, and row k of the matrix that it is multiplied by."""
    _, parent, voxel, voxels = site
    matrices, start, extras = source
    _unused, column = rows_and_columns(FORM)
    offsets, mask = _column_of_planes(site, start, child, k, FORM, layer)
    pair = child * layer[1] + parent
    left = tl.load(planes + offsets, mask, 0).to(tl.float32)
    right = tl.load(matrices + (pair * FORM[1] + k) * FORM[1] + column, column < FORM[1], 0)
    if not IS_POSE:
        left = tl.where(mask, left + tl.load(extras + pair), 0)
    elif k == FORM[1] - 1:
        right += tl.load(extras + column.to(tl.int64) * voxels + voxel, (column < FORM[1]) & (voxel < voxels), 0)
    return left, right


@triton.jit
def vote(
    planes: tl.tensor,
    site: tl.tuple,
    source: tl.tuple,
    child: tl.tensor,
    FORM: tl.constexpr,
    layer: tl.tuple,
    IS_POSE: tl.constexpr,
) -> tl.tensor:
    total = tl.zeros((FORM[2], FORM[3], site[2].shape[2]), tl.float32)
    for k in tl.static_range(FORM[1]):
        left, right = _factors(planes, site, source, child, k, FORM, layer, IS_POSE)
        total += left * right
    return total


@triton.jit
def vote_backwards(
    of_planes: tl.tensor,
    of_matrix: tl.tensor,
    of_vote: tl.tensor,
    planes: tl.tensor,
    site: tl.tuple,
    source: tl.tuple,
    child: tl.tensor,
    FORM: tl.constexpr,
    layer: tl.tuple,
    IS_POSE: tl.constexpr,
) -> tl.tensor:
    """Store the gradient of the planes, and this block's share of the matrix's. Return its share of the bias's."""
    _, column = rows_and_columns(FORM)
    of_bias = tl.zeros((FORM[2], 1, of_vote.shape[2]), tl.float32)
    for k in tl.static_range(FORM[1]):
        left, right = _factors(planes, site, source, child, k, FORM, layer, IS_POSE)
        offsets, mask = _column_of_planes(site, source[1], child, k, FORM, layer)
        of_left = tl.sum(of_vote * right, 1, keep_dims=True)
        tl.store(of_planes + offsets, of_left, mask)
        of_right = tl.sum(tl.sum(of_vote * left, 0, keep_dims=True), 2, keep_dims=True)
        tl.store(of_matrix + k * FORM[1] + column, of_right, column < FORM[1])
        of_bias += of_left
    return tl.sum(of_bias)
