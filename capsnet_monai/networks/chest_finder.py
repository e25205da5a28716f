"""The small network that finds the chest in a film, and which way up it is."""

from monai.networks.nets import Regressor
from torch import Tensor


class ChestFinder(Regressor):
    """From a small square view of a film: how it lies, whether it is mirrored, and the box around the chest.

    A film lies in one of eight ways: the way ``4 · inverted + turns`` is :func:`shown` of the upright film.
    """

    side = 96

    def __init__(self) -> None:
        channels, strides = (16, 24, 32, 48, 64), (2, 2, 2, 2, 2)
        super().__init__((1, self.side, self.side), (13,), channels, strides, act="relu", norm="batch")

    @staticmethod
    def parts(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of the eight ways, that of a mirrored chest, and [[left, right], [top, bottom]] in shares.

        The last two hold only for an upright view.
        """
        ways, mirrored, edges = outputs.split([8, 1, 4], 1)
        return ways, mirrored[:, 0], edges.unflatten(1, [2, 2]) / 8 + outputs.new_tensor([0.15, 0.85])


def shown(image: Tensor, way: int) -> Tensor:
    """An image of (..., width, height), turned clockwise by ``way`` quarters, and inverted for a way of 4 to 7."""
    return (-image if way >= 4 else image).rot90(way, (-2, -1))
