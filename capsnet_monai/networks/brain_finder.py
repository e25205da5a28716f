"""The small networks that find the brain in a head."""

import torch
from monai.networks.nets import UNet
from torch import Tensor

from capsnet_monai.utils.contrasts import CONTRASTS, OTHER_CONTRASTS, T1


class BrainFinder(UNet):
    """For each voxel of a coarse view of a head: the logit that it is brain, and its three brain coordinates.

    Brain coordinates point right, anterior and superior from the brain's centroid, in standard deviations of the
    brain along each. An affine fit to them gives the pose even of a brain that is partly out of view.

    Two buffers hold what its training heads look like on a standard grid of brain coordinates, for quality control:
    ``average`` has their mean intensity and probability of brain, and ``asymmetry`` weighs how left differs from right.
    """

    average: Tensor
    asymmetry: Tensor

    # A view has this many voxels a side, of this size in mm.
    side = 56
    spacing = 4.0
    standard_side = 64
    outputs = 4

    def __init__(self) -> None:
        channels, strides = (16, 16, 32, 32, 64, 64, 64), (2, 1, 2, 1, 2, 1)
        super().__init__(3, 1, self.outputs, channels, strides, act="leakyrelu", norm=("group", {"num_groups": 4}))
        self.register_buffer("average", torch.zeros(2, *[self.standard_side] * 3, dtype=torch.float16))
        self.register_buffer("asymmetry", torch.zeros([self.standard_side] * 3, dtype=torch.float16))
        self.model.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def symmetric(self, view: Tensor) -> Tensor:
        """The mean of the answers for one view, (1, X, Y, Z), and for its mirror image."""
        plain, mirrored = self(torch.stack([view, view.flip(1)]))
        signs = view.new_tensor([1, -1, *[1] * (self.outputs - 2)])
        return (plain + mirrored.flip(1) * signs.view(-1, 1, 1, 1)) / 2

    def templates(self, contrast: str = T1) -> tuple[Tensor, Tensor]:
        """The ``average`` and the ``asymmetry`` for scans of that contrast."""
        return self.average, self.asymmetry


class ContrastFinder(BrainFinder):
    """A finder for any contrast, with a further logit for each of the ``CONTRASTS``.

    Its two buffers have a first axis for the contrasts other than T1.
    """

    outputs = BrainFinder.outputs + len(CONTRASTS)

    def __init__(self) -> None:
        super().__init__()
        self.average = torch.stack([self.average] * len(OTHER_CONTRASTS))
        self.asymmetry = torch.stack([self.asymmetry] * len(OTHER_CONTRASTS))

    def templates(self, contrast: str = T1) -> tuple[Tensor, Tensor]:
        index = OTHER_CONTRASTS.index(contrast)
        return self.average[index], self.asymmetry[index]

    @torch.no_grad()
    def start_from(self, finder: BrainFinder) -> None:
        """Take all of its weights. The logits of the contrasts keep their random start."""
        for own, trained in zip(self.parameters(), finder.parameters(), strict=True):
            own[tuple(map(slice, trained.shape))] = trained
