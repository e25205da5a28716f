from functools import partial

import numpy as np
import pytest
from monai.transforms import Compose, Lambdad, ThresholdIntensityd
from torch import nn

from capsnet_monai.runs.fingerprints import fingerprint


@pytest.mark.parametrize(
    "build",
    [
        lambda n: Compose([ThresholdIntensityd("image", n)]),
        lambda n: Lambdad("image", partial(np.clip, a_min=n)),
        lambda n: {"limits": [0, n], "names": {"a", "b"}},
        lambda n: np.arange(2000) == 1000 * n - 1,
        lambda n: nn.Linear(n, 1),
    ],
    ids=["transform", "partial", "plain", "array", "untrained network"],
)
def test_equal_parts_agree_and_a_setting_deep_inside_counts(build):
    first, again, other = (fingerprint([], [build(n)]) for n in (1, 1, 2))
    assert first == again != other


def test_each_weights_file_counts_by_its_content_and_not_its_place(tmp_path):
    for name, content in {"a": "1", "b": "2", "copy": "2", "other": "3"}.items():
        (tmp_path / name).write_text(content)
    first, copy, other = (fingerprint([tmp_path / "a", str(tmp_path / name)], []) for name in ("b", "copy", "other"))
    assert first == copy != other
