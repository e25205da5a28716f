import pytest

from capsnet_monai.data import split_by_subject, training_split
from tests.phantoms import write_json


@pytest.mark.parametrize(
    ("count", "fraction", "held_out"), [(20, 0.15, 3), (2, 0.01, 1), (2, 0.9, 1), (1, 0.5, 0), (5, 0, 0)]
)
def test_a_split_keeps_each_subject_on_one_side_whatever_the_order(count, fraction, held_out):
    cases = [{"subject": str(index % count)} for index in range(3 * count)]
    split, reverse = (split_by_subject(order, fraction) for order in (cases, cases[::-1]))
    training, validation = ({case["subject"] for case in split[side]} for side in ("training", "validation"))
    assert (len(training), len(validation)) == (count - held_out, held_out)
    assert len(split["validation"]) == 3 * held_out
    assert reverse["validation"] == split["validation"][::-1]


def test_a_lists_own_validation_section_is_used_and_a_subject_in_two_sections_is_named(tmp_path, caplog):
    def cases(*stems):
        return [{"image": f"{stem}.nii", "label": f"{stem}_label.nii"} for stem in stems]

    content = {"training": cases("sub-1_a", "sub-2"), "validation": cases("sub-3"), "test": cases("sub-1_b")}
    split = training_split(write_json(tmp_path / "list.json", content), "brain", 0.5)
    assert {side: [case["subject"] for case in split[side]] for side in split} == {
        "training": ["sub-1", "sub-2"],
        "validation": ["sub-3"],
    }
    [line] = caplog.messages
    assert line.endswith('"test" scores will lean high, since these train too: sub-1')
