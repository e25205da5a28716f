import pytest
import torch

from capsnet_monai.schedules import spread_margin, warmup_hold_decay


def test_the_rate_rises_holds_and_falls_to_zero():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=2)
    scheduler, rates = warmup_hold_decay(optimizer, total_steps=100, warmup_steps=4), []
    for _ in range(101):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert [rates[step] for step in (0, 1, 3, 50, 75, 100)] == pytest.approx([0.5, 1, 2, 2, 1, 0])


def test_the_margin_rises_over_the_first_third():
    assert [spread_margin(step, 300) for step in (0, 50, 100, 300)] == pytest.approx([0.2, 0.55, 0.9, 0.9])
