import pytest
import torch

from capsnet_monai.inferers import WholeInferer
from capsnet_monai.studies.distortions import DistortingInferer, Mass, Rotation
from tests.phantoms import dice


def seen_and_returned(image, distortion):
    seen = []
    returned = DistortingInferer(WholeInferer(), distortion)(image, lambda given: seen.append(given) or given)
    return seen[0], returned


def distances(side, centre):
    axes = [torch.arange(side) - (side - 1) / 2 - offset for offset in centre]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")).norm(dim=0)[None, None]


@pytest.mark.parametrize(("shape", "axes"), [((6, 6), (0, 1)), ((4, 7, 7), (1, 2)), ((5, 3, 5), (2, 0))])
def test_a_quarter_turn_is_exact_and_is_undone(shape, axes):
    image = torch.rand(2, 1, *shape)
    seen, returned = seen_and_returned(image, Rotation(90, axes))
    torch.testing.assert_close(seen, image.rot90(1, [axis + 2 for axis in axes]))
    torch.testing.assert_close(returned, image)


@pytest.mark.parametrize("centre", [(3, -2), (3, -2, 1)])
def test_a_mass_adds_its_own_volume_and_is_undone(centre):
    distance, dims = distances(49, centre), len(centre)
    ball = (10.5 - distance).clamp(0, 1)
    seen, returned = seen_and_returned(ball, Mass(centre, 8))
    assert float(seen.sum() / ball.sum()) == pytest.approx(1 + 0.8**dims, rel=0.01)
    assert dice(returned > 0.5, ball > 0.5) > 0.98


def test_a_mass_displaces_its_neighbour_and_keeps_that_volume():
    ball = (5.5 - distances(49, (8, 0, 0))).clamp(0, 1)
    seen, _ = seen_and_returned(ball, Mass((0, 0, 0), 10))
    assert float(seen.sum() / ball.sum()) == pytest.approx(1, abs=0.02)
    assert seen[distances(49, (0, 0, 0)) < 10].max() == 0


def test_what_is_turned_out_of_view_scores_nothing():
    _, returned = seen_and_returned(torch.ones(1, 1, 21, 21), Rotation(45))
    assert returned[0, 0, [0, 10], [0, 10]].tolist() == pytest.approx([0, 1])
