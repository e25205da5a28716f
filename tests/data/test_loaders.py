import itertools

import torch
from monai.data import Dataset
from monai.transforms import Compose, RandGaussianNoise

from capsnet_monai.data import StepLoader


def batches(count, first=0, **options):
    cases = Dataset([torch.tensor([float(index)]) for index in range(6)], Compose([RandGaussianNoise(1, std=0.01)]))
    loader = StepLoader(cases, batch_size=2, **options)
    loader.seek(first)
    return torch.cat(list(itertools.islice(loader, count))).flatten().tolist()


def test_each_pass_holds_every_case_in_a_new_order_with_new_augmentation():
    drawn = batches(6)
    first, second = ([round(value) for value in half] for half in (drawn[:6], drawn[6:]))
    assert sorted(first) == sorted(second) == list(range(6))
    assert first != second
    assert len(set(drawn)) == 12


def test_batches_depend_on_the_seed_and_the_step_alone():
    assert batches(3, first=2) == batches(5, num_workers=2)[4:] == batches(5)[4:]
    assert batches(3, seed=1) != batches(3)
