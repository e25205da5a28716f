import math

from capsnet_monai.reporting.tables import write_table
from tests.phantoms import read_rows


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path):
    row = {"a": "=1+1", "b": "@x", "c": "-y", "d": 'Zoë, "2"', "e": -1.5, "f": math.nan}
    write_table(tmp_path / "t.csv", list("abcdefg"), [row])
    [written] = read_rows(tmp_path / "t.csv")
    assert list(written.values()) == ["'=1+1", "'@x", "'-y", 'Zoë, "2"', "-1.5", "", ""]
