import numpy as np
import pytest

from capsnet_monai.errors import InputError
from capsnet_monai.models.placement import find_twins, place_boxes

LEFT, RIGHT, MIDDLE = [[-34, 0, -9], [-15, 20, 9]], [[12, 2, -9], [30, 24, 7]], [[-3, -30, 0], [4, 5, 6]]


def boxes_for(spacing=1.0, **corners):
    return place_boxes({name: np.array([one], float) for name, one in corners.items()}, 10, spacing)


def ends(box, spacing):
    return spacing * np.array([(side[0], side[-1]) for side in box.offsets(spacing)]).T


@pytest.mark.parametrize("spacing", [0.7, 1.0, 2.0])
def test_twins_share_a_mirrored_box_that_leaves_the_margin_around_each(spacing):
    corners = {"left_a": LEFT, "midline": MIDDLE, "right_a": RIGHT}
    right, left = boxes_for(spacing, **corners)
    assert (right.labels, left.labels) == (["midline", "right_a"], ["midline", "left_a"])
    assert (right.mirror, left.mirror) == (False, True)
    np.testing.assert_allclose(ends(left, spacing)[::-1, 0], -ends(right, spacing)[:, 0])
    assert 46 + 10 < right.size[0] <= 58 + 8 * spacing
    for box in (right, left):
        assert all(len(side) % 8 == 0 for side in box.offsets(spacing))
        for name in box.labels:
            assert ((ends(box, spacing) - corners[name]) * [[-1], [1]]).min() >= 10 - spacing / 2


@pytest.mark.parametrize("corners", [{"a": LEFT, "b": RIGHT}, {"left_a": LEFT, "right_a": RIGHT, "lesion": LEFT}])
def test_a_structure_of_one_side_alone_rules_out_mirroring(corners):
    [box] = boxes_for(**corners)
    assert (box.labels, box.mirror, box.size) == (list(corners), False, [88, 48, 40])


def test_swapped_sides_are_refused():
    with pytest.raises(InputError, match="left_a does not lie to the left of right_a"):
        boxes_for(left_a=RIGHT, right_a=LEFT)


def test_twins_are_found_in_the_usual_spellings():
    names = ["Left-Amygdala", "Right-Amygdala", "put_R", "put_L", "lh.insula", "rh.insula", "left_x", "cleft", "cright"]
    assert find_twins(names) == {"Left-Amygdala": "Right-Amygdala", "put_L": "put_R", "lh.insula": "rh.insula"}
