"""Bring a scan to the atlas space, and its labels back."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.utils import ensure_tuple_rep
from nibabel.affines import apply_affine, from_matvec
from torch import Tensor

from capsnet_monai.geometry.grids import centred_grid, occupied, positions, with_voxels
from capsnet_monai.geometry.resampling import resample, shrink
from capsnet_monai.models.atlas_space import SHAPE, atlas_to_world
from capsnet_monai.transforms.brain.alignment import Alignment

CORNERS = torch.tensor(list(itertools.product((0, 1), repeat=3)))
# The scan's voxels that are placed at once, and those that are voted on at once.
SLAB, BALLOTS = 400_000, 8192


class AlignToAtlasd(Alignment):
    """Resample to the atlas space, which the ``brain`` of ``FindBraind`` places.

    The inverse takes the candidates of ``HemisphereInferer``. It gives each of the scan's voxels the label whose
    interpolated probability is the highest.

    Args:
        mode: ``"bilinear"`` or ``"nearest"``, for all keys or for each.
    """

    def __init__(self, keys: KeysCollection, mode: str | Sequence[str] = "bilinear") -> None:
        super().__init__(keys)
        self.mode = ensure_tuple_rep(mode, len(self.keys))

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        affine = centred_grid(atlas_to_world(case["brain"]), 1.0, SHAPE)
        for key, mode in self.key_iterator(case, self.mode):
            source = case[key]
            voxels, to_world = source.as_tensor(), source.affine.numpy()
            if mode != "nearest":  # much finer voxels are averaged, or their noise would pass undiminished
                voxels, to_world = shrink(voxels, to_world, 1.0)
            case[key] = with_voxels(source, resample(voxels, to_world, affine, SHAPE, mode), affine)
            self._remember_grid(case[key], source)
        return case

    def _restore(self, aligned: MetaTensor, affine: np.ndarray, shape: Sequence[int]) -> Tensor:
        return vote(aligned.as_tensor().cpu(), np.linalg.solve(aligned.affine.numpy(), affine), shape)[None]


def vote(candidates: Tensor, to_candidates: np.ndarray, shape: Sequence[int]) -> Tensor:
    """The label map of that shape, whose voxels the affine takes to those of the ``candidates``."""
    mask = torch.from_numpy(np.zeros(tuple(shape), np.uint8))
    labels, probabilities = candidates.chunk(2)
    box = occupied(labels[0].numpy())
    if box[0].start == box[0].stop:
        return mask
    ends = itertools.product(*((axis.start - 1, axis.stop) for axis in box))
    corners = apply_affine(np.linalg.inv(to_candidates), list(ends))
    first, stop = (np.clip(end, 0, shape).astype(int) for end in (corners.min(0), corners.max(0) + 2))
    if (stop > first).all():
        count = _Count(labels.to(torch.uint8), probabilities)
        x, y, z = map(slice, first, stop)
        for slab in mask[x, y, z].split(math.ceil(SLAB / np.prod((stop - first)[1:]))):
            slab.copy_(count(positions(to_candidates @ from_matvec(np.eye(3), first), slab.shape)))
            first[0] += len(slab)
    return mask


class _Count:
    """The eight voxels around a place vote for their candidates, by probability and by nearness."""

    def __init__(self, labels: Tensor, probabilities: Tensor) -> None:
        self.labels, self.probabilities = labels.flatten(1), probabilities.flatten(1)
        self.sides = torch.tensor(labels.shape[1:])
        self.strides = torch.tensor([labels.shape[2] * labels.shape[3], labels.shape[3], 1])
        self.offsets = CORNERS @ self.strides
        best = self.labels[0]
        self.contested = torch.stack([best != best.roll(-int(offset)) for offset in self.offsets[1:]]).any(0)

    def __call__(self, places: Tensor) -> Tensor:
        along, last = places.flatten(1), self.sides[:, None] - 1
        inside = ((along > -0.5) & (along < last + 0.5)).all(0)
        corner = along.floor().clamp_min(0).minimum(last - 1)
        fractions, index = (along - corner).clamp(0, 1), (corner.long() * self.strides[:, None]).sum(0)
        winners = self.labels[0, index] * inside
        for ballots in (self.contested[index] & inside).nonzero()[:, 0].split(BALLOTS):
            winners[ballots] = self._winners(index[ballots], fractions[:, ballots])
        return winners.view(places.shape[1:])

    def _winners(self, index: Tensor, fractions: Tensor) -> Tensor:
        x, y, z = torch.stack([1 - fractions, fractions], 1)
        nearness = (x[:, None, None] * y[:, None] * z).flatten(0, 2)
        around = (index + self.offsets[:, None]).flatten()
        labels, weights = (volume[:, around].view(len(volume), 8, -1) for volume in (self.labels, self.probabilities))
        # Only a label that leads in one of the eight can win.
        votes = (weights * nearness).flatten(0, 1)
        totals = torch.stack([(votes * (labels.flatten(0, 1) == leader)).sum(0) for leader in labels[0]], 1)
        return labels[0].gather(0, totals.argmax(1)[None])[0]
