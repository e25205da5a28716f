"""Compare the server's replies with what the command writes."""

from tests.phantoms import command, read_rows

OF_THE_TABLE_ONLY = ("input", "version", "weights_sha256", "mask", "subject", "session", "edited", "review")


def segment(task, image, out, *flags):
    """The command's mask file, and its row of measurements."""
    assert command(task, image, "--out", out, *flags) == 0
    [mask], [row] = out.glob("*_seg.*"), read_rows(out / "measurements.csv")
    return mask, row


def assert_same_measurements(reply, row):
    expected = {key: value for key, value in row.items() if key not in OF_THE_TABLE_ONLY}
    assert {key: "" if reply[key] is None else str(reply[key]) for key in expected} == expected
