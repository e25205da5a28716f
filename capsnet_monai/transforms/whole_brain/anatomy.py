"""Work out once, for each labelled brain, what is needed to make up others from it."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import fft, ndimage

from capsnet_monai.geometry.grids import centred_grid, occupied
from capsnet_monai.geometry.resampling import resample, shrink
from capsnet_monai.models.atlas_space import SHAPE, atlas_to_world
from capsnet_monai.models.whole_brain import WholeBrainModel
from capsnet_monai.utils.contrasts import T1

# The grid of the smooth fields, in the atlas's mm.
FIELD_SHAPE = tuple(side // 2 + 12 for side in SHAPE)
FIELD_GRID = centred_grid(np.eye(4), 2.0, FIELD_SHAPE)
LANDMARKS = 64
HULL_MM = 7
# With white matter at 1.
BRIGHTEST_FLUID = 0.5
VALLEY = 0.06


class MapAnatomyd(Transform):
    """Crop ``image`` and ``label`` to the brain, on the scan's own grid, so that a patch is interpolated only once.

    It returns plain tensors, for the cache. Beside those two, they are:

    - ``to_voxels``, the affine from the atlas's mm to theirs, and ``landmarks``, places in each structure.
    - ``depth``, the distance from the fluid in mm, and ``vacated``, the label that a voxel gets if it wastes away.
    - ``outside``, the distance from the brain's hull, and ``flows``, which widen the ventricles, shrink the
      hippocampi and open the sulci. Both are on ``FIELD_GRID``.

    The last four need a T1, and a model that covers the brain. Any other scan has its ``contrast`` in their place.
    """

    def __init__(self, model: WholeBrainModel) -> None:
        self.model = model

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, affine = shrink(data["image"].as_tensor(), data["image"].affine.numpy(), 1.0)
        box = occupied(image[0].numpy() > 0)
        image = image[(slice(None), *box)].contiguous()
        affine = affine @ from_matvec(np.eye(3), [axis.start for axis in box])
        given = data["label"]
        labels = resample(given.as_tensor(), given.affine.numpy(), affine, image.shape[1:], "nearest").to(torch.uint8)
        to_voxels = np.linalg.solve(affine, atlas_to_world(data["brain"]))
        case = {"image": image, "label": labels, "to_voxels": torch.from_numpy(to_voxels)}
        case["landmarks"] = self._landmarks(labels[0].numpy(), np.linalg.inv(to_voxels))
        case["scanned_as"] = data["image"].meta.get("contrast", T1)
        if (contrast := data["image"].meta.get("prepared_as", T1)) != T1:
            case["contrast"] = contrast
        elif self.model.covers_brain:
            case |= self._for_ageing(image[0].numpy(), labels[0].numpy(), np.linalg.inv(to_voxels))
        return dict(case.items())

    def _landmarks(self, labels: np.ndarray, to_atlas: np.ndarray) -> torch.Tensor:
        """(labels, LANDMARKS, 3). Those of a structure that the case lacks are NaN."""
        places = np.full((len(self.model.labels), LANDMARKS, 3), np.nan, np.float32)
        for value, voxels in ndimage.value_indices(labels, ignore_value=0).items():
            chosen = np.random.default_rng(0).integers(len(voxels[0]), size=LANDMARKS)
            places[value - 1] = apply_affine(to_atlas, np.transpose(voxels)[chosen])
        return torch.from_numpy(places)

    def _for_ageing(self, image: np.ndarray, labels: np.ndarray, to_atlas: np.ndarray) -> dict[str, torch.Tensor]:
        sizes = voxel_sizes(to_atlas)

        def where(*kinds: str) -> np.ndarray:
            return np.isin(labels, self.model.values_of(*kinds))

        def distance_to(mask: np.ndarray) -> np.ndarray:
            return np.asarray(ndimage.distance_transform_edt(~mask, sizes))

        def coarse(mask: np.ndarray) -> np.ndarray:
            soft = ndimage.gaussian_filter(mask.astype(np.float32), 0.8 / sizes)
            return resample(torch.from_numpy(soft)[None], to_atlas, FIELD_GRID, FIELD_SHAPE)[0].numpy()

        # A tight sulcus has no fluid in the labels, only a dark valley between its banks.
        valleys = (image < ndimage.gaussian_filter(image, 1.5 / sizes) - VALLEY) & (image < 0.6)
        valleys &= where("cortex", "cerebellar_cortex") & (distance_to(where("white_matter")) > 2)
        sulci = valleys | ((labels == 0) & (image < BRIGHTEST_FLUID))
        depth = distance_to(sulci | where("ventricle"))

        # The hippocampus wastes from all sides, and least where it rests on the parahippocampal gyrus.
        hippocampus = where("hippocampus")
        lobe = hippocampus | where("amygdala")
        slopes = np.tensordot(np.linalg.inv(to_atlas[:3, :3]).T, np.gradient(_soft(lobe, 2 / sizes)), 1)
        underside = (slopes[2] / (np.linalg.norm(slopes, axis=0) + 1e-6)).clip(0)
        depth = np.where(hippocampus, np.minimum(depth, distance_to(~lobe) + underside / 5), depth)
        # Or interpolation would mix its neighbours' depth into its rim.
        depth[ndimage.binary_dilation(hippocampus, np.ones((3, 3, 3))) & ~lobe & ~where("cortex")] = 0

        horns = where("inferior_lateral_ventricle", "lateral_ventricle")
        to_horn, nearest = ndimage.distance_transform_edt(~horns, sizes, return_indices=True)
        by_horn = lobe & (to_horn < distance_to((labels == 0) & (image < BRIGHTEST_FLUID)) + 1)
        vacated = np.where(by_horn, labels[tuple(nearest)], 0)

        hull = ndimage.distance_transform_edt(coarse(labels > 0) < 0.5, 2) <= HULL_MM
        hull = ndimage.binary_fill_holes(hull)
        outside = ndimage.distance_transform_edt(~hull, 2) - ndimage.distance_transform_edt(hull, 2) + HULL_MM - 1
        outside = ndimage.gaussian_filter(outside + 2 * hull - 1, 0.8)

        temporal_horn = coarse(where("inferior_lateral_ventricle"))
        shrinking = coarse(hippocampus) + 0.6 * coarse(where("amygdala"))
        sulcal = ndimage.gaussian_filter(coarse(sulci) + (outside > 2) * (coarse(image > -1) < 0.5), 1.0)
        potentials = [
            _potential(coarse(where("lateral_ventricle")) + 0.7 * coarse(where("third_ventricle")) + temporal_horn),
            _potential(4 * temporal_horn - shrinking),
            -5 * sulcal,
        ]
        flows = np.array([np.gradient(potential, 2.0) for potential in potentials])
        return {
            "depth": torch.from_numpy(depth.clip(0, 5)).float()[None],
            "vacated": torch.from_numpy(vacated)[None],
            "outside": torch.from_numpy(outside).float()[None],
            "flows": torch.from_numpy(flows).float(),
        }


def _soft(mask: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.gaussian_filter(mask.astype(np.float32), sigma))


def _potential(growth: np.ndarray) -> np.ndarray:
    """Solve Poisson's equation. Along its slope, each place grows at that rate, and all others keep their volume."""
    waves = np.meshgrid(*(2 * np.pi * fft.fftfreq(side, 2.0) for side in growth.shape), indexing="ij", sparse=True)
    squared = sum(wave**2 for wave in waves)
    return np.asarray(fft.ifftn(-fft.fftn(growth) / np.where(squared > 0, squared, np.inf)).real)
