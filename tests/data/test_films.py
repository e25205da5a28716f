import json
from pathlib import Path

import numpy as np
import pytest

from capsnet_monai.data import find_labelled_cases
from capsnet_monai.data.films import LABEL_KINDS, film_split
from capsnet_monai.errors import InputError
from capsnet_monai.tasks import bundle_root

OUTLINES = bundle_root("chest") / "labels/outlines.json"
DRAWN = json.loads(OUTLINES.read_text("utf-8"))
REPEATS = {"wingspan": 2, "bedside": 1, "children": 1, "nih": 1, "unlabelled": 1}


def test_no_film_of_a_test_trains_or_validates_and_every_other_outline_is_used(real_data):
    split = film_split(real_data / "chest", REPEATS, OUTLINES, taught="taught")
    training, validation = ({film["name"] for film in split[section]} for section in ("training", "validation"))
    tests = set(DRAWN["test"]) | {
        f"{folder}/{Path(case['image']).stem}"
        for folder in LABEL_KINDS
        for case in find_labelled_cases(real_data / "chest" / folder, "chest", "test")
    }
    assert not tests & (training | validation)
    assert not training & validation
    assert training >= set(DRAWN["training"])
    assert validation >= set(DRAWN["validation"])
    assert len(split["training"]) == len(training) + sum(name.startswith("wingspan") for name in training)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="wingspan: no such folder"):
        film_split(tmp_path, REPEATS)


def test_the_outlines_have_each_clavicle_on_its_side_and_the_test_twice():
    assert DRAWN["test"].keys() == DRAWN["test_again"].keys()
    assert all(DRAWN["test"][name] != DRAWN["test_again"][name] for name in DRAWN["test"])
    for section in ("training", "validation", "test", "test_again"):
        for name, polygons in DRAWN[section].items():
            left, right = (np.reshape(polygons[f"{side}_clavicle"], (-1, 2))[:, 0] for side in ("left", "right"))
            assert left.min(initial=np.inf) > right.max(initial=0), name
