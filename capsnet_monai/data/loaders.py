"""Training batches that depend only on the seed and the step."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from monai.data import Dataset, list_data_collate
from torch.utils import data

from capsnet_monai.utils import processes
from capsnet_monai.utils.prefetching import one_ahead


class StepLoader(data.DataLoader[Any]):
    """Endless batches, from passes over the dataset in shuffled order.

    Each sample's augmentation is seeded by its place in the stream. A run that resumes, or that uses another number of
    workers, therefore sees the batches that it would have seen. Several processes each take a batch of ``batch_size``
    from the same stream. Without workers, a thread makes the next batch during each step.
    """

    def __init__(self, dataset: Dataset, batch_size: int = 1, seed: int = 0, num_workers: int = 0) -> None:
        self.places = _Places()
        self.samples_per_step = batch_size * processes.count()
        stream = _Stream(dataset, seed)
        super().__init__(stream, batch_size, sampler=self.places, num_workers=num_workers, collate_fn=list_data_collate)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return super().__iter__() if self.num_workers else one_ahead(super().__iter__())

    def seek(self, step: int) -> None:
        """Make the next iterator start after that many batches."""
        self.places.first = step * self.samples_per_step


class _Places(data.Sampler[int]):
    first = 0

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self.first + processes.rank(), processes.count())


class _Stream(data.Dataset[Any]):
    def __init__(self, cases: Dataset, seed: int) -> None:
        self.cases, self.seed = cases, seed

    def __getitem__(self, place: int) -> Any:
        sweep, position = divmod(place, len(self.cases))
        order = np.random.default_rng([self.seed, 0, sweep]).permutation(len(self.cases))
        self.cases.transform.set_random_state(int(np.random.default_rng([self.seed, 1, place]).integers(2**32)))
        return self.cases[int(order[position])]
