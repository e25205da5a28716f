import pytest

from tests.cohorts import new_study, three_films


@pytest.fixture
def films(tiny_chest_weights, tmp_path):
    return three_films(tiny_chest_weights, tmp_path)


@pytest.fixture
def brains(tiny_weights, tmp_path):
    return new_study("brain", tiny_weights, tmp_path)
