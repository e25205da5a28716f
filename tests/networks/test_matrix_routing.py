import pytest
import torch

from capsnet_monai.networks import add_coordinates, dual_routing, joined_dynamic_routing, psquash


def test_psquash_divides_by_the_largest_magnitude_and_keeps_zero():
    assert psquash(torch.tensor([[1.0, -4], [0, 0]]), 1).tolist() == [[0.25, -1], [0, 0]]


def test_coordinates_go_to_the_first_columns_times_the_poses_last_column():
    poses = torch.tensor([7.0, 7, 7, 2]).reshape(1, 1, 1, 1, 4, 1, 1, 1).expand(1, 1, 1, 1, 4, 2, 5, 10)
    added = add_coordinates(torch.ones_like(poses), poses)[0, 0, 0, 0, :, 1, 2, 3]
    assert added.tolist() == pytest.approx([1 + 2 * 3 / 10, 1 + 2 * 2 / 5, 1 + 2 * 1 / 2, 1])


def test_dual_routing_matches_a_case_worked_by_hand():
    poses = torch.tensor([[2.0, 0], [0, 1]]).reshape(1, 2, 1, 2, 1)
    appearances = torch.tensor([3.0, -1]).reshape(1, 2, 1, 1, 1)
    # Weights of 1/2 give the pose (1, 0.5), and the appearance 1, squashed to 0.5.
    assert dual_routing(poses, appearances, 1).flatten().tolist() == pytest.approx([1, 0.5, 0.5])
    # The logits become 2 · 1.5 and 0.5 · -0.5, so the weights 0.95257 and 0.43782, and the appearance's sum 2.41990.
    assert dual_routing(poses, appearances, 2).flatten().tolist() == pytest.approx([1, 0.22981, 0.85414], abs=1e-5)


def test_in_dynamic_routing_parents_compete_for_a_child():
    poses = torch.tensor([1.0, 2]).reshape(1, 1, 2, 1, 1)
    appearances = torch.tensor([2.0, 2]).reshape(1, 1, 2, 1, 1)
    # Both parents start as pose 1 and appearance 0.5. The logits become 2 and 3, so the weights 0.26894 and 0.73106.
    assert joined_dynamic_routing(poses, appearances, 2).flatten().tolist() == pytest.approx(
        [1, 0.22440, 1, 0.68130], abs=1e-5
    )
