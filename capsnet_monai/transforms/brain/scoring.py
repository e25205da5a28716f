"""Score the mask of a volume against its reference."""

from monai.data import MetaTensor

from capsnet_monai.geometry.resampling import resample
from capsnet_monai.transforms.scoring import ScoreStructuresd


class ScoreVolumesd(ScoreStructuresd):
    """For 3D masks. A label on another grid is resampled to the mask's."""

    metrics = ("dice", "hd95_mm", "volume_error_percent", "absolute_volume_error_percent")

    def score(self, mask: MetaTensor, label: MetaTensor) -> dict[str, dict[str, float]]:
        reference = resample(label.as_tensor(), label.affine.numpy(), mask.affine.numpy(), mask.shape[1:], "nearest")
        return self._compare_all(mask.as_tensor(), reference, mask.pixdim.tolist(), label.meta)
