import pytest
import torch

from capsnet_monai.kernels.largest import largest


@pytest.mark.parametrize(("count", "among"), [(1, 1), (1, 9), (3, 3), (3, 70), (5, 71)])
def test_it_gives_what_topk_gives(count, among, threads):
    threads(3)
    values = torch.randn(71, 8, 11).permute(2, 1, 0)
    torch.testing.assert_close(largest(values, count, among), tuple(values[..., :among].topk(count)), rtol=0, atol=0)


def test_of_equal_values_the_first_wins_and_nan_wins_over_all():
    values = torch.tensor([[1, 2, 2, 0, 2], [-torch.inf] * 5, [3, 4, 1, torch.nan, 0], [torch.nan, 1, 0, 5, 2]])
    assert largest(values, 2, 5)[1].tolist() == [[1, 2], [0, 1], [3, 1], [0, 3]]
