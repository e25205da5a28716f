import pytest
import torch
from torch.nn import functional as F

from capsnet_monai.geometry import candidates
from capsnet_monai.geometry.candidates import candidates_of, resize_candidates


def best_two(logits):
    out = torch.empty(4, *logits.shape[1:], dtype=torch.uint8)
    candidates_of(logits, out)
    return out


@pytest.fixture(autouse=True)
def in_several_slabs(monkeypatch):
    monkeypatch.setattr(candidates, "SLAB", 500)


def test_they_are_the_two_likeliest_classes_and_their_probabilities():
    logits = 3 * torch.randn(7, 9, 8, 6)
    probabilities, classes = logits.softmax(0).topk(2, 0)
    found = best_two(logits)
    assert torch.equal(found[:2].long(), classes)
    torch.testing.assert_close(found[2:] / 255, probabilities, atol=0.51 / 255, rtol=0)


@pytest.mark.parametrize(("shape", "new"), [((9, 7), (31, 12)), ((6, 9, 7), (14, 5, 20)), ((12, 4, 4), (5, 4, 4))])
def test_resizing_them_is_resizing_every_class(shape, new):
    logits = torch.full((6, *shape), -torch.inf).scatter_(0, torch.randint(6, (2, *shape)), torch.randn(2, *shape))
    dense = F.interpolate(logits.softmax(0)[None], new, mode="bilinear" if len(new) == 2 else "trilinear")[0]
    found = resize_candidates(best_two(logits), new)
    torch.testing.assert_close(found[2:] / 255, dense.topk(2, 0).values, atol=1.1 / 255, rtol=0)
    torch.testing.assert_close(dense.gather(0, found[:1].long())[0], dense.amax(0), atol=1.1 / 255, rtol=0)
