import torch

from capsnet_monai.transforms import RandBoxCropd
from tests.phantoms import phantom, tiny_model


def test_both_sides_are_drawn_and_look_like_the_right_with_the_far_side_as_background():
    labels = torch.tensor(phantom()[1].get_fdata())[None]
    crop = RandBoxCropd(tiny_model(), margin=16).set_random_state(0)
    thalami = set()
    for _ in range(12):
        sample = crop({"image": labels, "label": labels})
        shown, (ventricle, thalamus, hippocampus) = sample["image"][0], sample["label"].bool()
        [value] = shown[thalamus].unique().tolist()
        thalami.add(value)
        assert {2, 3} <= set(shown.unique().tolist())
        assert torch.equal(hippocampus, shown == value + 2)
        assert thalamus.nonzero()[:, 0].min() > ventricle.nonzero()[:, 0].max()
    assert thalami == {2, 3}
