"""Score the mask of a radiograph against its reference."""

from monai.data import MetaTensor

from capsnet_monai.transforms.chest.framing import lie_of
from capsnet_monai.transforms.chest.measuring import cardiothoracic_ratio, require_lung_sides
from capsnet_monai.transforms.scoring import ScoreStructuresd


class ScoreAreasd(ScoreStructuresd):
    """For radiographs. The heart also gets the error of the cardiothoracic ratio."""

    metrics = ("dice", "hd95_px", "area_error_percent", "absolute_area_error_percent")
    ratio_metrics = ("ratio_error", "absolute_ratio_error")

    def metrics_of(self, structure: str) -> tuple[str, ...]:
        return self.metrics + self.ratio_metrics if structure == "heart" else self.metrics

    def score(self, mask: MetaTensor, label: MetaTensor) -> dict[str, dict[str, float]]:
        found, true = mask.as_tensor().reshape(label.shape), label.as_tensor()
        found, true = map(lie_of(mask).upright, (found, true))
        channels = {name: true == value for name, value in self.labels.items()}
        require_lung_sides(channels, label.meta.get("filename_or_obj", "the label"))
        scores = self._compare_all(found, true, (1, 1), label.meta)
        found_ratio, true_ratio = (cardiothoracic_ratio(labels, self.labels) for labels in (found, true))
        if found_ratio and true_ratio:
            error = found_ratio - true_ratio
            scores["heart"].update(zip(self.ratio_metrics, (error, abs(error)), strict=True))
        return scores
