import pytest
import torch

from capsnet_monai.kernels.cpu import vector_plan


@pytest.fixture
def threads(monkeypatch):
    """Use so many, however small the work is."""
    monkeypatch.setattr("capsnet_monai.kernels.cpu.threads.LEAST_SHARE", 1)
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def mixed_axes(monkeypatch):
    """Use Winograd's method along so many axes where that is possible, even if small inputs gain nothing by it."""

    def prefer(count):
        def cost(plan, axes, paired):
            return 1000 + 10 * (not paired) + abs(count - sum(not axis.is_direct for axis in axes))

        monkeypatch.setattr(vector_plan.Plan, "_cost", cost)
        vector_plan.plan_for.cache_clear()

    yield prefer
    vector_plan.plan_for.cache_clear()
